"""The workspace's cache of trunk outputs, for training and protocols."""

import pandas as pd

from spooflens.app.services.evaluation.evaluate import score_samples
from spooflens.core.inference import distributed
from spooflens.core.inference.batch_prediction import score_batches
from spooflens.core.inference.torch_backend import Engine
from spooflens.core.training.config import TrainingSettings
from spooflens.core.training.trunk_cache import TrainingExample, TrunkCache
from spooflens.core.utils.labels import CLASSES
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.records import get_features_directory
from spooflens.data_catalog.storage.workspace import Workspace


def build_examples(workspace: Workspace, faces: pd.DataFrame) -> list[TrainingExample]:
    """Convert sample rows to training examples that use their dataset's cache directory."""
    return [
        TrainingExample(crop, CLASSES.index(label), domain, get_features_directory(workspace, dataset), read_crop)
        for crop, label, domain, dataset in faces[["crop_file", "label", "domain", "dataset_id"]].to_numpy()
    ]


def get_cache_free_bytes(workspace: Workspace, settings: TrainingSettings) -> float:
    """Return how many bytes this process may add to the cache. The space under `cache_gb` is split among the ranks."""

    def count_used_bytes() -> int:
        return sum(file.stat().st_size for file in workspace.root.glob("datasets/*/features/*/[!.]*"))

    return (settings.cache_gb * 1e9 - distributed.run_on_rank_zero(count_used_bytes)) / distributed.get_world_size()


def score_with_trunk_cache(
    workspace: Workspace, engine: Engine, samples: pd.DataFrame, settings: TrainingSettings, progress: ProgressCallback
) -> list[float]:
    """Return `p_live` for labeled samples. The cache is bypassed if training changed the trunk (`tune="all"`)."""
    if settings.tune == "all":
        return score_samples(engine, samples, progress)
    cache = TrunkCache(engine, get_cache_free_bytes(workspace, settings))
    return score_batches(lambda faces: cache.predict_p_live(build_examples(workspace, faces)), samples, progress)
