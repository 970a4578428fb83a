"""Import a directory, a zip archive or a CSV list as a dataset."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from spooflens.app.services.datasets.browse import DatasetOverview, get_overview
from spooflens.app.services.datasets.sample_import import SampleImporter
from spooflens.core.media.video.frame_sampling import AUTO_FRAME_COUNT
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets import imports
from spooflens.data_catalog.datasets.deletion import delete_dataset
from spooflens.data_catalog.datasets.records import (
    Dataset,
    create_dataset,
    get_dataset,
    get_originals_directory,
    list_datasets,
    lock_dataset,
)
from spooflens.data_catalog.datasets.source_availability import SourceAvailability
from spooflens.data_catalog.importers.archives import ensure_unpacked
from spooflens.data_catalog.importers.entries import ImportSource
from spooflens.data_catalog.importers.source_scanner import ImportOptions, SourceScanner
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.data_catalog.storage.names import validate_name
from spooflens.data_catalog.storage.workspace import Workspace

REPLACEMENT_SUFFIX = " (replacement)"


@dataclass(frozen=True)
class ImportSummary:
    """The file counts of a finished import."""

    name: str
    files: int
    unchanged: int
    """Files that a previous import had already processed."""
    removed: int
    """Previously imported files that are no longer in the source."""
    overview: DatasetOverview
    unreachable: int
    """Previously imported files that are unmounted or unreadable. Their samples are retained."""
    ignored_by_suffix: Counter[str]
    """Counts of the source directory's files that were not imported, by suffix."""
    added: int = 0
    """Files that the previous import did not have."""
    modified: int = 0
    """Files whose content has changed since the previous import."""

    @property
    def message(self) -> str:
        changes = {
            "is new" if self.added == 1 else "are new": self.added,
            "changed": self.modified,
            "was there already" if self.unchanged == 1 else "were there already": self.unchanged,
            "were gone from the source and are removed": self.removed,
            "could not be reached and are kept as they were": self.unreachable,
            "more stay excluded": self.overview.states["excluded"],
        }
        details = "".join(f" {count:,} {change}." for change, count in changes.items() if count)
        if suffix_counts := [
            f"{count:,} {suffix or 'without a suffix'}" for suffix, count in self.ignored_by_suffix.most_common()
        ]:
            details += f" Passed over: {', '.join(suffix_counts)}."
        return f"Imported {self.files:,} files as {self.name}.{details}"


def import_dataset(
    workspace: Workspace,
    path: Path | str,
    name: str,
    *,
    replace: bool = False,
    simulated: bool = False,
    within: Sequence[Path] | None = None,
    progress: ProgressCallback = null_progress,
    **options: Any,
) -> ImportSummary:
    """Import images and videos as a dataset: infer their labels, detect the faces and store the crops.

    Importing the same source again resumes an interrupted import, or synchronizes the dataset with the source.

    Args:
        workspace: The workspace to import into.
        path: A directory, a `.zip` archive, a CSV list or a Parquet file.
        name: The dataset's name.
        replace: Replace an existing dataset of this name, once the new one is complete.
        simulated: Mark the images as simulated, so that reports say so.
        within: If given, files outside these directories are skipped.
        progress: Called with the stage, the completed count and the total.
        **options: Fields of `ImportOptions`: `layout`, `frames`, `margin`, `live_label`, `cropped` and `domain`.

    Returns:
        The file counts and an overview of the dataset.

    Raises:
        UsageError: An option is invalid.
        SpooflensError: `name` belongs to a dataset with another source or options and `replace` is false, the source is
            invalid, or none of its files is readable.
    """
    name, path, settings = validate_name(name, "dataset"), Path(path).expanduser().resolve(), ImportOptions(**options)
    with lock_dataset(workspace, name):
        existing = {dataset.name: dataset for dataset in list_datasets(workspace)}
        old = existing.get(name)
        if old and not replace and not _can_resume(old, path, settings):
            raise SpooflensError(
                f"{name!r} is a dataset from another source or settings; pick a new name, or replace it",
                Parameter("replace"),
            )
        if old and replace and old.source == str(path):
            _check_source_available(workspace, old)
        # The old dataset is retained until its replacement is complete.
        working_name = name + REPLACEMENT_SUFFIX if old and replace else name
        dataset = existing.get(working_name)
        if dataset and not _can_resume(dataset, path, settings):
            raise SpooflensError(f"{working_name!r} is an unfinished import; resume or delete it first")
        if dataset is None:
            dataset_fields = (
                settings.margin,
                settings.frames or AUTO_FRAME_COUNT,
                simulated,
                json.dumps(asdict(settings)),
            )
            dataset = create_dataset(workspace, working_name, str(path), "", *dataset_fields, complete=False)
        try:
            file_counts, ignored_by_suffix = _import_samples(workspace, dataset, name, settings, within, progress)
        except BaseException:
            if not dataset.complete and not imports.has_readable_files(workspace, dataset):
                delete_dataset(workspace, dataset)
            raise
        if old and replace:
            delete_dataset(workspace, old, successor=dataset)
        imports.finish_import(workspace, dataset, name)
    result = get_overview(workspace, name)
    return ImportSummary(
        name,
        result.file_count,
        file_counts["unchanged"],
        file_counts["removed"],
        result,
        file_counts["out_of_reach"],
        ignored_by_suffix,
        file_counts["added"],
        file_counts["modified"],
    )


def import_upload(workspace: Workspace, archive: Path, name: str, **options: Any) -> ImportSummary:
    """Import a temporary archive and delete it. After a failure it is retained, so that the import can be retried."""
    summary = import_dataset(workspace, archive, name, **options)
    archive.unlink(missing_ok=True)
    return summary


def reimport_dataset(
    workspace: Workspace, name: str, within: Sequence[Path] | None = None, progress: ProgressCallback = null_progress
) -> ImportSummary:
    """Resume or update dataset `name` from its source, with its stored options. See `import_dataset`."""
    dataset = get_dataset(workspace, name)
    is_replacement = name.endswith(REPLACEMENT_SUFFIX) and not dataset.complete
    name = name.removesuffix(REPLACEMENT_SUFFIX) if is_replacement else name
    options = json.loads(dataset.options)
    return import_dataset(
        workspace, dataset.source, name, replace=is_replacement, within=within, progress=progress, **options
    )


def _can_resume(dataset: Dataset, path: Path, options: ImportOptions) -> bool:
    """Return whether the source and options match. Only `live_label` may differ, since it affects no crop."""
    stored_options = replace(ImportOptions(**json.loads(dataset.options)), live_label=options.live_label)
    return dataset.source == str(path) and stored_options == options


def _check_source_available(workspace: Workspace, dataset: Dataset) -> None:
    """Raise if imported files are unreachable, since a replacement from the same source would lose them."""
    if unreachable := list(
        filter(SourceAvailability(workspace, dataset).is_unreachable, imports.list_files_with_faces(workspace, dataset))
    ):
        raise SpooflensError(
            f"{len(unreachable):,} files of {dataset.name!r} cannot be reached, such as {unreachable[0]}; "
            "mount their storage, or delete the dataset first to import without them"
        )


def _import_samples(
    workspace: Workspace,
    dataset: Dataset,
    name: str,
    options: ImportOptions,
    within: Sequence[Path] | None,
    progress: ProgressCallback,
) -> tuple[Counter[str], Counter[str]]:
    """Import the source, and return the file counts by outcome and the ignored file counts by suffix."""
    source, originals = Path(dataset.source), get_originals_directory(workspace, dataset)
    if source.suffix.lower() == ".zip" and (source.is_file() or originals.exists()):
        ensure_unpacked(source, originals, progress)
        source, within = originals, [originals]
    scanner = SourceScanner(source, options, within, excluded_directory=workspace.root)
    scan_summary = scanner.scan(progress)
    imports.initialize_import_record(workspace, dataset, scanner.format.name, json.dumps(asdict(options)))
    with RunRecorder(workspace, "import", {"source": dataset.source, **asdict(options)}, datasets=[dataset]) as run:
        importer = SampleImporter(workspace, dataset, name, ImportSource(source, within=within).can_read)
        importer.run(scanner, scan_summary.total, progress)
        run.metrics = dict(importer.file_counts)
        if not imports.has_readable_files(workspace, dataset):
            path, reason = get_overview(workspace, dataset.name, 1).skipped[0]
            raise SpooflensError(f"none of the files could be read; the first, {path}: {reason}")
    return importer.file_counts + importer.update_counts, scan_summary.ignored_by_suffix
