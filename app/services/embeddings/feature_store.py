"""An on-disk cache of face features. It is sharded, so that a plot can be drawn before all features are computed."""

import uuid
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from spooflens.core.inference.batch_prediction import predict_batches
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.hashing import matches_content_hash
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_generation import get_crop_paths
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.datasets.records import FALLBACK_SUFFIX, Dataset, list_fallback_crop_names, read_samples
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.explain.embeddings.features import extract_features, has_same_encoder

FIRST_SHARD_SIZE = 32
MAX_SHARD_SIZE = 1024


class FeatureStore:
    """The cached features of datasets under one model, or under a model before and after adaptation.

    Attributes:
        faces: The samples that have a face. Excluded faces are included, so that excluding one moves no other point.
    """

    def __init__(self, workspace: Workspace, datasets: Sequence[Dataset], models: Sequence[LoadedModel]) -> None:
        self.workspace, self.models = workspace, models
        self.datasets = {dataset.id: dataset for dataset in sorted(datasets, key=lambda dataset: dataset.id)}
        samples = pd.concat(
            [read_samples(workspace, dataset, with_excluded=True) for dataset in self.datasets.values()]
        )
        self.faces = samples[samples["status"] == "ok"].reset_index(drop=True)
        if self.faces["excluded"].all():
            raise SpooflensError(f"the selected data has no faces: {', '.join(dataset.name for dataset in datasets)}")
        self._has_content = cache(matches_content_hash)

    def get_cache_keys(self, faces: pd.DataFrame) -> pd.Series:
        """Return the cache key of each face: its dataset ID and its crop name, which identifies the pixels.

        A fallback crop's key has a suffix while the original file is unavailable, so its features are recomputed once
        the original is restored.
        """
        keys, crop_spec = faces["dataset_id"] + "/" + faces["crop"], self.models[0].crop_spec
        fallback_keys = [
            f"{dataset_id}/{crop}"
            for dataset_id in self.datasets
            for crop in list_fallback_crop_names(self.workspace, dataset_id, crop_spec)
        ]
        fallback_faces = faces[keys.isin(fallback_keys)]
        restored_index = fallback_faces.index[
            list(map(self._has_content, fallback_faces["path"], fallback_faces["content_hash"]))
        ]
        return keys.mask(keys.index.isin(fallback_faces.index.difference(restored_index)), keys + FALLBACK_SUFFIX)

    def get_cached_faces(self) -> pd.DataFrame:
        """Return the rows of `faces` whose features are cached for every model."""
        keys = self.get_cache_keys(self.faces)
        cached_masks = [keys.isin(_concatenate_shards(self._list_shards(model), "keys")) for model in self.models]
        return self.faces[np.all(cached_masks, axis=0)]

    def read_array(self, model: LoadedModel, faces: pd.DataFrame, name: str) -> np.ndarray:
        """Return the cached array `name` (a feature kind or `p_live`) of `model`, with a row for each of `faces`."""
        files = self._list_shards(model)  # listed once, since a running job may add a shard at any time
        keys, rows = np.unique(_concatenate_shards(files, "keys"), return_index=True)
        return _concatenate_shards(files, name)[rows[np.searchsorted(keys, self.get_cache_keys(faces).to_numpy(str))]]

    def compute_missing(self, limit: int | None = None, progress: ProgressCallback = null_progress) -> None:
        """Compute and cache the features of at most `limit` uncached faces.

        Files are ordered by the hash of their path, so that a partial plot samples all of the data.
        """
        missing = self.faces.drop(self.get_cached_faces().index)
        missing = missing.iloc[np.argsort(pd.util.hash_array(missing["path"].to_numpy(object)), kind="stable")][:limit]
        done, shard_size = 0, FIRST_SHARD_SIZE
        while done < len(missing):
            for dataset_id, faces in missing[done : done + shard_size].groupby("dataset_id"):
                self._write_shard(self.datasets[str(dataset_id)], faces, progress, done, len(missing))
                done += len(faces)
            shard_size = min(2 * shard_size, MAX_SHARD_SIZE)

    def _write_shard(
        self, dataset: Dataset, faces: pd.DataFrame, progress: ProgressCallback, done: int, total: int
    ) -> None:
        engines = [model.engine for model in self.models]
        files = get_crop_paths(self.workspace, dataset, faces, self.models[0].crop_spec)
        batches = predict_batches(
            lambda crops: extract_features(engines, crops, self._has_shared_encoder),
            files,
            read_crop,
            lambda stage, shard_done, _: progress(stage, done + shard_done, total),
            "Reading features",
        )
        for model, model_batches in zip(self.models, zip(*batches, strict=True), strict=True):
            arrays = {name: np.concatenate([batch[name] for batch in model_batches]) for name in model_batches[0]}
            with atomic_write(
                self._get_shard_directory(model, dataset.id) / f"part-{uuid.uuid4().hex}.npz"
            ) as temporary_path:
                np.savez(temporary_path, allow_pickle=False, keys=self.get_cache_keys(faces).to_numpy(str), **arrays)

    @cached_property
    def _has_shared_encoder(self) -> bool:
        return all(has_same_encoder(self.models[0].model.network, other.model.network) for other in self.models[1:])

    def _get_shard_directory(self, model: LoadedModel, dataset_id: str) -> Path:
        return self.workspace.get_cache_directory([dataset_id]) / f"features-{model.ref.hash}-{model.scorer.engine}"

    def _list_shards(self, model: LoadedModel) -> list[Path]:
        return [
            file
            for dataset_id in self.datasets
            for file in sorted(self._get_shard_directory(model, dataset_id).glob("part-*"))
        ]


def _concatenate_shards(files: list[Path], name: str) -> np.ndarray:
    def read_array(file: Path) -> np.ndarray:
        with np.load(file) as shard:
            return shard[name]

    return np.concatenate([read_array(file) for file in files]) if files else np.array([], str)


def count_feature_shards(workspace: Workspace) -> int:
    """Return the number of shards in the workspace, as a cheap indicator that a job has added features."""
    return sum(1 for _ in (workspace.root / "derived").glob("*/cache/features-*/part-*"))
