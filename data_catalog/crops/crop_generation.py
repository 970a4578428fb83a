"""Cropping imported faces again from their originals, for another crop spec or to replace a damaged file."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.scoring.face_extraction import derive_crop
from spooflens.core.utils.errors import SpooflensError, UnreadableFileError
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.parallel import map_in_parallel
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets.crop_files import decode_crop, write_crop
from spooflens.data_catalog.datasets.records import Dataset, get_crop_path
from spooflens.data_catalog.importers.entries import ImportEntry, infer_storage
from spooflens.data_catalog.importers.pixels.face_crops import recrop_faces
from spooflens.data_catalog.storage.workspace import Workspace


def get_crop_paths(
    workspace: Workspace,
    dataset: Dataset,
    faces: pd.DataFrame,
    crop_spec: CropSpec,
    progress: ProgressCallback = null_progress,
) -> list[Path]:
    """Return the crop file of each face in `crop_spec`, and create the missing ones.

    Args:
        workspace: The workspace that holds `dataset`.
        dataset: The dataset of `faces`.
        faces: Rows of the `samples` view that have a face.
        crop_spec: The required crop.
        progress: Receives progress reports.

    Returns:
        A path for each row. It is a fallback crop's if the original is missing or has changed.
    """
    create_missing_crops(workspace, dataset, faces, [crop_spec], progress)

    def get_path(crop: str) -> Path:
        path = get_crop_path(workspace, dataset.id, crop, crop_spec)
        return (
            path
            if crop_spec == dataset.crop_spec or path.exists()
            else get_crop_path(workspace, dataset.id, crop, crop_spec, True)
        )

    return list(map(get_path, faces["crop"]))


def create_missing_crops(
    workspace: Workspace,
    dataset: Dataset,
    faces: pd.DataFrame,
    crop_specs: Sequence[CropSpec],
    progress: ProgressCallback = null_progress,
) -> None:
    """Write the crops of `faces` that do not exist yet. Each original is decoded once for all `crop_specs`.

    If an original is missing or has changed, fallback crops are written.
    """

    def find_missing_specs(crop: str) -> set[CropSpec]:
        return {
            crop_spec
            for crop_spec in set(crop_specs) - {dataset.crop_spec}
            if not get_crop_path(workspace, dataset.id, crop, crop_spec).exists()
        }

    def create_crops(frames: pd.DataFrame) -> None:
        missing_specs = list(set().union(*map(find_missing_specs, frames["crop"])))
        try:
            for crop, crops_by_spec in extract_crops_from_original(workspace, dataset, frames, missing_specs).items():
                for crop_spec, pixels in crops_by_spec.items():
                    write_crop(pixels, get_crop_path(workspace, dataset.id, crop, crop_spec))
        except UnreadableFileError:
            for crop, crop_spec in product(frames["crop"], missing_specs):
                if not (file := get_crop_path(workspace, dataset.id, crop, crop_spec, is_fallback=True)).exists():
                    write_crop(create_fallback_crop(workspace, dataset, crop, crop_spec), file)

    missing = faces.loc[[bool(find_missing_specs(crop)) for crop in faces["crop"]]]
    files = missing.groupby(["path", "array_row", "turn"], sort=False, dropna=False)
    with closing(map_in_parallel(create_crops, (frames for _, frames in files))) as finished:
        for done, _ in enumerate(finished):
            progress(f"Cropping {dataset.name} for this model", done, len(files))


def create_fallback_crop(workspace: Workspace, dataset: Dataset, crop: str, crop_spec: CropSpec) -> Crop:
    """Approximate `crop_spec` from the imported crop named `crop`.

    Raises:
        SpooflensError: The imported crop is missing or damaged too.
    """
    if (pixels := decode_crop(file := get_crop_path(workspace, dataset.id, crop, dataset.crop_spec))) is None:
        raise SpooflensError(f"the stored face {file} is damaged or deleted, and its original is gone; import it again")
    return derive_crop(pixels, dataset.crop_spec, crop_spec)


def extract_crops_from_original(
    workspace: Workspace, dataset: Dataset, frames: pd.DataFrame, crop_specs: Sequence[CropSpec]
) -> dict[str, Mapping[CropSpec, Crop]]:
    """Crop the faces of one original file.

    Args:
        workspace: The workspace that holds `dataset`.
        dataset: The dataset of `frames`.
        frames: Rows of the `samples` view that share a file and a rotation.
        crop_specs: The required crops.

    Returns:
        The crops by crop name and crop spec.

    Raises:
        UnreadableFileError: The original is missing, unreadable or has changed.
    """
    # An image that was imported as a crop has no surroundings, so its stored crop serves any margin.
    if frames["cropped"].all() and all(crop_spec == CropSpec(crop_spec.margin) for crop_spec in crop_specs):
        stored = {
            crop: decode_crop(get_crop_path(workspace, dataset.id, crop, dataset.crop_spec)) for crop in frames["crop"]
        }
        intact_crops = {crop: pixels for crop, pixels in stored.items() if pixels is not None}
        if len(intact_crops) == len(stored):
            return {crop: dict.fromkeys(crop_specs, pixels) for crop, pixels in intact_crops.items()}
    rows = {None if pd.isna(row["frame"]) else int(row["frame"]): row for row in frames.to_dict("records")}
    first = next(iter(rows.values()))
    entry = _build_import_entry(first)
    boxes = {frame: Box(*(int(row[f"box_{side}"]) for side in Box._fields)) for frame, row in rows.items()}
    try:
        if compute_content_hash(entry.path) != first["content_hash"]:
            raise UnreadableFileError("it has changed")
        return {
            rows[face_crops.frame]["crop"]: face_crops.crops
            for face_crops in recrop_faces(entry, boxes, crop_specs, dataset.frames)
        }
    except (OSError, UnreadableFileError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnreadableFileError(f"a new crop of {entry.path} is needed ({cause}); import it again") from error


def _build_import_entry(sample: dict[Any, Any]) -> ImportEntry:
    path, row = Path(sample["path"]), None if pd.isna(sample["array_row"]) else int(sample["array_row"])
    storage = infer_storage(path, row, sample["cropped"])
    return ImportEntry(path, cropped=sample["cropped"], storage=storage, row=row, rotations=(sample["turn"],))
