"""Reading and writing crop files, and finding the sample of such a file."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from spooflens.core.media.boxes import Crop
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import Dataset, list_datasets
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.data_catalog.storage.workspace_directory import CATALOG_NAME


def write_crop(crop: Crop, file: Path) -> None:
    """Write `crop` atomically, as a lossless PNG."""
    with atomic_write(file) as temporary_path:
        Image.fromarray(crop).save(temporary_path, compress_level=1)


def is_crop_intact(file: Path) -> bool:
    """Return whether `file` is a PNG with valid checksums, which decoding alone does not verify."""
    try:
        with Image.open(file, formats=["PNG"]) as image:
            image.verify()
    except (OSError, SyntaxError, ValueError):
        return False
    return True


def decode_crop(file: Path) -> Crop | None:
    """Return the pixels of `file`, or None if it is missing, truncated or damaged."""
    with suppress(OSError, SyntaxError, ValueError):
        if is_crop_intact(file):
            with Image.open(file, formats=["PNG"]) as image:
                return np.array(image.convert("RGB"))
    return None


def find_crop_sample(file: Path) -> tuple[Workspace, Dataset, pd.DataFrame, CropSpec] | None:
    """Invert `get_crop_path`.

    Returns:
        The workspace, the dataset, the sample's row and the crop spec, or None if no sample has this crop.
    """
    if (rank := os.environ.get("RANK", "0")) != "0":  # it may be on another machine, where the catalog is remote
        raise SpooflensError(f"rank {rank} cannot read {file}; check that its machine has the workspace at that path")
    directory = file.parent.parent
    if not ((root := directory.parent.parent) / CATALOG_NAME).exists():
        return None
    workspace, (crop, _, crop_spec) = Workspace(root), file.stem.rpartition("-")
    face = workspace.fetch_dataframe(
        "FROM store.mended_samples WHERE dataset_id = ? AND crop = ? LIMIT 1", directory.name, crop
    )
    if face.empty:
        return None
    return (
        workspace,
        next(each for each in list_datasets(workspace) if each.id == directory.name),
        face,
        CropSpec.from_name(crop_spec),
    )
