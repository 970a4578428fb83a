"""List, summarize, paginate and delete datasets."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from spooflens.core.utils.errors import MessagePart, Parameter, SpooflensError
from spooflens.core.utils.labels import CLASSES
from spooflens.data_catalog.datasets import contents
from spooflens.data_catalog.datasets.contents import LabelCount, SampleFilter
from spooflens.data_catalog.datasets.deletion import count_copied_faces, delete_dataset
from spooflens.data_catalog.datasets.records import (
    Dataset,
    get_crop_path,
    get_dataset,
    get_source_root,
    list_datasets,
    lock_dataset,
)
from spooflens.data_catalog.datasets.subsets import read_faces
from spooflens.data_catalog.importers.formats.registry import DATASET_FORMATS
from spooflens.data_catalog.storage.owned_files import DEMO_FILES, remove_owned_files
from spooflens.data_catalog.storage.workspace import Workspace

PAGE_SIZE = 21
MAX_LISTED = 12
HEADINGS = {"attack": "Attack types", "split": "Splits", "domain": "Cameras or domains", "subject": "Subjects"}


@dataclass(frozen=True)
class SampleThumbnail:
    """One sample as a gallery displays it."""

    sample: int
    file: Path
    """Path of the stored crop."""
    name: str
    """Path of the original file, relative to the dataset's source."""
    label: str | None
    details: list[str]
    state: str | None = None
    """`edited`, `excluded` or None."""


@dataclass(frozen=True)
class SamplePage:
    """One page of the samples that match a filter."""

    faces: list[SampleThumbnail]
    index: int
    """Zero-based page index."""
    matches: list[int]
    """One sample ID for each matching file, across all pages."""

    @property
    def total(self) -> int:
        return len(self.matches)


@dataclass(frozen=True)
class DatasetOverview:
    """The counts, metadata and skipped files of one dataset."""

    dataset: Dataset
    format_title: str
    counts: list[LabelCount]
    facets: dict[str, dict[str, int]]
    """File counts by value, for each of attack, split, domain and subject."""
    skipped: list[tuple[str, str]]
    """`(name, reason)` of the first files that produced no sample."""
    skipped_total: int
    states: dict[str, int]
    """Counts of `edited` and `excluded` files. All other counts omit excluded files."""

    @property
    def file_count(self) -> int:
        return sum(count.files for count in self.counts)

    @property
    def has_source(self) -> bool:
        """Whether the dataset can be reimported. A selection saved from other datasets has no source."""
        return Path(self.dataset.source).is_absolute()

    @property
    def details(self) -> list[tuple[str, str]]:
        """`(heading, text)` rows: the source, its format, the inferred metadata and the edit counts."""
        source = Path(self.dataset.source)
        source_text = f"{source.name}, unpacked into the workspace" if source.suffix.lower() == ".zip" else str(source)
        lines = [("Source", source_text), ("Layout", self.format_title)]
        for facet, values in self.facets.items():
            listed = ", ".join(f"{value} ({file_count:,})" for value, file_count in islice(values.items(), MAX_LISTED))
            more = f" and {len(values) - MAX_LISTED:,} more" if len(values) > MAX_LISTED else ""
            if values and list(values) != [self.dataset.name]:
                lines.append((HEADINGS[facet], listed + more))
        if any(self.states.values()):
            lines.append(
                (
                    "Mended",
                    ", ".join(f"{file_count:,} {state}" for state, file_count in self.states.items() if file_count),
                )
            )
        return lines

    @property
    def warnings(self) -> list[tuple[MessagePart, ...]]:
        """Messages about conditions that limit the dataset's use, each as parts for `format_message`."""
        classes = {count.label for count in self.counts} - {contents.UNLABELED}
        conditions: dict[tuple[MessagePart, ...], bool] = {
            ("The import has not finished. Import the same source again to resume it.",): not self.dataset.complete,
            (
                "These pictures are simulated. Error rates on them say little about real attacks.",
            ): self.dataset.simulated,
            (
                "No labels were found, so there will be no error rates. Put the files in folders named live and spoof; "
                "for folders named 0 and 1, say which is live",
                Parameter("live_label"),
                ".",
            ): not classes,
            ("There is only one class. Training and HTER need both live and spoof.",): len(classes) == 1,
            ("Most files show no face. If they are tight face crops, import them as such", Parameter("cropped"), "."): (
                2 * sum(count.no_face for count in self.counts) > self.file_count
            ),
        }
        return [message for message, applies in conditions.items() if applies]


def get_overview(workspace: Workspace, name: str, max_skipped: int | None = 200) -> DatasetOverview:
    """Summarize a dataset.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset's name.
        max_skipped: Maximum number of skipped files to list, or None for all.
    """
    with workspace.session():
        dataset = get_dataset(workspace, name)
        total, skipped = contents.list_skipped_files(workspace, dataset, max_skipped)
        root = get_source_root(workspace, dataset)
        return DatasetOverview(
            dataset,
            DATASET_FORMATS[dataset.layout].title if dataset.layout in DATASET_FORMATS else dataset.layout,
            contents.count_by_label(workspace, dataset),
            contents.count_by_facet(workspace, dataset),
            [(format_file_name(root, path), reason) for path, reason in skipped],
            total,
            contents.count_by_state(workspace, dataset),
        )


def get_dataset_name(workspace: Workspace, dataset_id: str | None) -> str:
    """Return the current name of a dataset.

    Raises:
        SpooflensError: No dataset has `dataset_id`.
    """
    for dataset in list_datasets(workspace):
        if dataset.id == dataset_id:
            return dataset.name
    raise SpooflensError("the dataset on this page was deleted or replaced, or the server restarted; reload the page")


def list_dataset_summaries(workspace: Workspace) -> list[dict[str, Any]]:
    """Return one row for each dataset: its fields, its face count and its file count for each label."""
    rows = []
    for dataset in list_datasets(workspace):
        counts = contents.count_by_label(workspace, dataset)
        files = dict.fromkeys((*CLASSES, contents.UNLABELED), 0) | {count.label: count.files for count in counts}
        rows.append(asdict(dataset) | files | {"faces": sum(count.faces for count in counts)})
    return rows


def select_example_thumbnails(workspace: Workspace, dataset: Dataset, label: str, count: int) -> list[SampleThumbnail]:
    """Return up to `count` samples of `label`, drawn across the dataset so that a mislabeled directory is visible."""
    with workspace.session():
        return load_thumbnails(
            workspace, contents.find_faces(workspace, dataset, SampleFilter(label), shuffle=True)[:count]
        )


def get_filter_values(workspace: Workspace, name: str) -> dict[str, list[str]]:
    """Return the values that occur in dataset `name` for each filter field."""
    with workspace.session():
        dataset = get_dataset(workspace, name)
        facets, states = contents.count_by_facet(workspace, dataset), contents.count_by_state(workspace, dataset)
        labels = [count.label for count in contents.count_by_label(workspace, dataset)]
    return {"label": labels, "state": [s for s in states if states[s]]} | {f: list(facets[f]) for f in facets}


def get_sample_page(workspace: Workspace, name: str, sample_filter: SampleFilter, page_index: int = 0) -> SamplePage:
    """Return one page of matching files, with one thumbnail for each file.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset's name.
        sample_filter: The field values that a file must have.
        page_index: Zero-based. An index that is out of range returns the first page.
    """
    with workspace.session():
        matches = contents.find_faces(workspace, get_dataset(workspace, name), sample_filter)
        page_index = page_index if 0 <= page_index * PAGE_SIZE < len(matches) else 0
        return SamplePage(
            load_thumbnails(workspace, matches[page_index * PAGE_SIZE :][:PAGE_SIZE]), page_index, matches
        )


def get_deletion_warnings(workspace: Workspace, name: str, verb_phrase: str = "go too") -> list[str]:
    """Return a message, ending in `verb_phrase`, for each other dataset that holds copies of this one's samples."""
    copies = count_copied_faces(workspace, get_dataset(workspace, name))
    return [
        f"The copies of its faces in {other.name} ({face_count:,}) {verb_phrase}."
        for other, face_count in copies.items()
    ]


def remove_dataset(workspace: Workspace, name: str) -> list[str]:
    """Delete a dataset with its crops, features and edits, and the copies of its samples in other datasets.

    Args:
        workspace: The workspace that holds the dataset.
        name: The dataset's name.

    Returns:
        Messages about side effects, for the user.

    Raises:
        SpooflensError: The dataset does not exist, or is in use by an import or a run.
    """
    with lock_dataset(workspace, name):
        dataset, messages = get_dataset(workspace, name), get_deletion_warnings(workspace, name, "are deleted too")
        if not delete_dataset(workspace, dataset):
            messages.append(
                "The catalogue's file could not be written anew, so its names stay there for now. "
                "They go when spooflens next starts with room on the disk."
            )
        if dataset.simulated and (demo_directory := Path(dataset.source).parent).parent == workspace.root / "demo":
            remove_owned_files(demo_directory, DEMO_FILES.fullmatch)  # the demo can simulate them again
    return messages


def load_thumbnails(workspace: Workspace, samples: Sequence[int]) -> list[SampleThumbnail]:
    """Return the thumbnails of the sample IDs `samples` in import order, omitting deleted samples."""
    with workspace.session():
        rows, datasets = read_faces(workspace, samples), {dataset.id: dataset for dataset in list_datasets(workspace)}
    records = rows.astype(object).where(rows.notna(), None).to_dict("records")
    return [create_thumbnail(workspace, datasets[row["dataset_id"]], row) for row in records]


def create_thumbnail(workspace: Workspace, dataset: Dataset, sample: dict[Any, Any]) -> SampleThumbnail:
    """Build a thumbnail from a row of the samples table."""
    return SampleThumbnail(
        sample["id"],
        get_crop_path(workspace, dataset.id, sample["crop"], dataset.crop_spec),
        format_file_name(get_source_root(workspace, dataset), sample["path"], sample["array_row"]),
        sample["label"],
        [sample[facet] for facet in ("attack", "split") if sample[facet]],
        next((state for state in reversed(contents.STATES) if sample.get(state)), None),
    )


def format_file_name(root: Path, path: str, row: int | None = None) -> str:
    """Return `path` relative to the source directory `root`, with the suffix `[row]` for a row of an array."""
    name = Path(path.removeprefix(f"{root}{os.sep}")).as_posix()
    return name if row is None else f"{name}[{row}]"
