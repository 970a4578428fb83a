"""Loading datasets' samples with the crops that a model needs."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_generation import (
    create_fallback_crop,
    create_missing_crops,
    extract_crops_from_original,
    get_crop_paths,
)
from spooflens.data_catalog.datasets.crop_files import decode_crop, find_crop_sample, write_crop
from spooflens.data_catalog.datasets.duplicate_groups import fill_missing_hashes, find_duplicate_groups
from spooflens.data_catalog.datasets.records import FALLBACK_SUFFIX, Dataset, read_samples
from spooflens.data_catalog.storage.workspace import Workspace


def load_samples(
    workspace: Workspace,
    datasets: Sequence[Dataset],
    crop_spec: CropSpec,
    progress: ProgressCallback = null_progress,
    with_excluded: bool = False,
) -> pd.DataFrame:
    """Read the samples of `datasets`, and create their missing crops.

    Args:
        workspace: The workspace that holds the datasets.
        datasets: Their rows are concatenated in this order.
        crop_spec: The model's crop.
        progress: Receives progress reports.
        with_excluded: Whether to include samples that an edit has excluded.

    Returns:
        The columns of the `samples` view, with `scene` (the duplicate group) and `crop_file` (a Path, or None without a
        face).
    """
    tables = []
    for dataset in datasets:
        fill_missing_hashes(workspace, dataset, progress)
        samples = read_samples(workspace, dataset, with_excluded)
        faces = samples[samples["status"] == "ok"]
        files = dict(zip(faces.index, get_crop_paths(workspace, dataset, faces, crop_spec, progress), strict=True))
        tables.append(samples.assign(crop_file=[files.get(row) for row in samples.index]))
    return pd.concat(tables, ignore_index=True).assign(scene=find_duplicate_groups)


def prepare_crops(
    workspace: Workspace,
    datasets: Sequence[Dataset],
    crop_specs: Sequence[CropSpec],
    progress: ProgressCallback = null_progress,
) -> None:
    """Create the crops for several models before `load_samples`, so that each original is decoded once."""
    for dataset in datasets:
        samples = read_samples(workspace, dataset)
        create_missing_crops(workspace, dataset, samples[samples["status"] == "ok"], crop_specs, progress)


def list_fallback_crops(files: Iterable[Path | None]) -> list[str]:
    """Return the names of those `files` that are fallback crops."""
    return [file.name for file in files if isinstance(file, Path) and file.stem.endswith(FALLBACK_SUFFIX)]


def build_fallback_notes(files: Iterable[Path | None]) -> list[str]:
    """Return the note that a result needs if any of `files` is a fallback crop, or an empty list."""
    if not (count := len(list_fallback_crops(files))):
        return []
    return [
        f"For {count:,} {'face' if count == 1 else 'faces'} the original is gone or has changed, so the stored crop"
        " stood in for the view that this model wants. Scores may differ from those of the originals."
    ]


def read_crop(file: Path) -> Crop:
    """Decode a sample's crop, and regenerate it if it is missing or damaged.

    Raises:
        SpooflensError: The crop cannot be regenerated.
    """
    if (crop := decode_crop(file)) is not None:
        return crop
    if not (owner := find_crop_sample(file)):
        raise SpooflensError(f"the stored face {file} is damaged or deleted, and has no original to regenerate it from")
    workspace, dataset, face, crop_spec = owner
    name = face["crop"].item()
    if file.stem.endswith(FALLBACK_SUFFIX):
        crop = create_fallback_crop(workspace, dataset, name, crop_spec)
    else:
        crop = extract_crops_from_original(workspace, dataset, face, [crop_spec])[name][crop_spec]
    write_crop(crop, file)
    return crop
