"""A dataset of uploads that the user labels and saves one at a time."""

import hashlib
from collections import Counter
from pathlib import Path

from spooflens.app.services.datasets.edit_labels import edit_samples
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.core.media.boxes import DEFAULT_MARGIN, Box
from spooflens.core.media.video.frame_sampling import AUTO_FRAME_COUNT
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.csv_writer import save_csv
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.file_search import MEDIA_SUFFIXES
from spooflens.core.utils.labels import CLASSES
from spooflens.data_catalog.datasets import contents, imports
from spooflens.data_catalog.datasets.deletion import delete_dataset
from spooflens.data_catalog.datasets.edits import read_files
from spooflens.data_catalog.datasets.records import Dataset, create_dataset, get_originals_directory, list_datasets
from spooflens.data_catalog.importers.csv_rows import read_cells
from spooflens.data_catalog.storage.names import validate_name
from spooflens.data_catalog.storage.workspace import Workspace

CORRECTIONS = "corrections"
LIST_FILE_NAME = "kept-captures.csv"
DIGEST_LENGTH = 16
PNG_SIGNATURE = b"\x89PNG"
COLUMNS = ("path", "label", *(f"box_{side}" for side in Box._fields))


def save_labeled_upload(
    workspace: Workspace,
    source: Path | bytes,
    label: str,
    name: str = CORRECTIONS,
    box: Box | None = None,
    origin_hash: str = "",
) -> Counter[str]:
    """Copy an upload into a dataset, which is created if needed. Saving the same face again relabels it.

    Args:
        workspace: The workspace that holds the dataset.
        source: An image or video file, or an encoded image.
        label: `live` or `spoof`.
        name: The dataset's name.
        box: The face in the upright image. If None, the largest detected face is used.
        origin_hash: Content hash of the file that `source` was extracted from, for `list_extracted_uploads`.

    Returns:
        The dataset's file counts by label.

    Raises:
        SpooflensError: `source` is unreadable or has no face, or `name` is an imported dataset.
    """
    if label not in CLASSES:
        raise UsageError(f"label must be live or spoof, not {label!r}")
    content = source if isinstance(source, bytes) else source.read_bytes()
    suffix = ".png" if content.startswith(PNG_SIGNATURE) else ".jpg"
    if isinstance(source, Path) and source.suffix.lower() in MEDIA_SUFFIXES:
        suffix = source.suffix
    stem = origin_hash[:DIGEST_LENGTH] + hashlib.sha256(content + repr(box).encode()).hexdigest()[:DIGEST_LENGTH]
    with workspace.lock("kept-captures"):
        dataset = _get_or_create_dataset(workspace, validate_name(name, "dataset"))
        list_path = get_originals_directory(workspace, dataset) / LIST_FILE_NAME
        file = list_path.with_name(stem + suffix)
        existing_rows = list(read_cells(list_path))[1:] if list_path.exists() else []
        other_rows = [row for row in existing_rows if row[0] != file.name]
        with atomic_write(file) as temporary_path:
            temporary_path.write_bytes(content)
        try:
            _import_rows(workspace, dataset, list_path, [*other_rows, [file.name, label, *map(str, box or [""] * 4)]])
            (sample,) = [row for row in read_files(workspace, dataset) if row["path"] == str(file)]
            if sample["status"] != "ok":
                raise SpooflensError(f"the capture was not kept: {sample['error'] or 'no face was found in it'}")
        except SpooflensError:
            if len(other_rows) == len(existing_rows):
                file.unlink(missing_ok=True)
            if existing_rows:
                _import_rows(workspace, dataset, list_path, existing_rows)
            else:
                delete_dataset(workspace, dataset)
            raise
        edit_samples(workspace, [sample["id"]], label=label, excluded=False)  # an earlier edit would override the list
    return count_labeled_uploads(workspace, dataset.name)


def count_labeled_uploads(workspace: Workspace, name: str = CORRECTIONS) -> Counter[str]:
    """Return the saved file counts by label, which are empty unless `save_labeled_upload` created dataset `name`."""
    dataset = _find_dataset(workspace, name)
    if dataset is None or not _is_upload_dataset(workspace, dataset):
        return Counter()
    return Counter({count.label: count.files for count in contents.count_by_label(workspace, dataset)})


def list_images_by_origin_hash(workspace: Workspace, origin_hash: str, name: str = CORRECTIONS) -> list[Path]:
    """Return the files that were saved with this `origin_hash`."""
    dataset = _find_dataset(workspace, name)
    return (
        list(get_originals_directory(workspace, dataset).glob(f"{origin_hash[:DIGEST_LENGTH]}?*.png"))
        if dataset
        else []
    )


def _find_dataset(workspace: Workspace, name: str) -> Dataset | None:
    return next((dataset for dataset in list_datasets(workspace) if dataset.name == name), None)


def _is_upload_dataset(workspace: Workspace, dataset: Dataset) -> bool:
    return Path(dataset.source) == get_originals_directory(workspace, dataset) / LIST_FILE_NAME


def _get_or_create_dataset(workspace: Workspace, name: str) -> Dataset:
    dataset = _find_dataset(workspace, name)
    if dataset is None:
        with workspace.transaction():
            dataset = create_dataset(workspace, name, "", "csv", DEFAULT_MARGIN, AUTO_FRAME_COUNT, complete=False)
            imports.set_source(workspace, dataset, get_originals_directory(workspace, dataset) / LIST_FILE_NAME)
    elif not _is_upload_dataset(workspace, dataset):
        raise SpooflensError(
            f"the dataset {name!r} was imported, so uploads cannot be added to it; choose another name"
        )
    return dataset


def _import_rows(workspace: Workspace, dataset: Dataset, list_path: Path, rows: list[list[str]]) -> None:
    import_dataset(workspace, save_csv(list_path, COLUMNS, rows), dataset.name)
