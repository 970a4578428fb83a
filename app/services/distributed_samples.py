"""Samples for work that torchrun may spread over several ranks, of which only rank zero opens the catalog."""

from collections.abc import Sequence

import pandas as pd

from spooflens.core.inference import distributed
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.crops.crop_store import load_samples, read_crop
from spooflens.data_catalog.datasets.crop_files import is_crop_intact
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace


def broadcast_samples(
    workspace: Workspace, datasets: Sequence[Dataset], crop_spec: CropSpec, progress: ProgressCallback
) -> pd.DataFrame:
    """Call `load_samples` on rank zero, and return its result on every rank.

    Rank zero also regenerates damaged crops, which needs the catalog. A single process does so when it reads them.
    """

    def load_samples_and_repair_crops() -> pd.DataFrame:
        samples = load_samples(workspace, datasets, crop_spec, progress)
        files = samples["crop_file"].dropna() if distributed.get_world_size() > 1 else []
        for index, file in enumerate(files):
            progress("Checking the crops", index, len(files))
            if not is_crop_intact(file):
                read_crop(file)
        return samples

    return distributed.run_on_rank_zero(load_samples_and_repair_crops)
