"""Import each subdirectory of a directory as a dataset of the same name."""

from pathlib import Path

import pandas as pd

from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.core.media.crop_spec import CropSpec
from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.workspace import Workspace


def import_datasets(workspace: Workspace, root: Path, crop_spec: CropSpec) -> dict[str, pd.DataFrame]:
    """Import the subdirectories of `root`, unless already imported, and return each dataset's labeled samples."""
    samples = {}
    for directory in sorted(path for path in root.iterdir() if path.is_dir()):
        import_dataset(workspace, directory, directory.name)
        rows = load_samples(workspace, find_datasets(workspace, [directory.name]), crop_spec)
        samples[directory.name] = rows[rows["label"].notna()].reset_index(drop=True)
    return samples
