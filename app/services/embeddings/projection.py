"""Two-dimensional projections of the features of datasets' faces."""

import hashlib
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from spooflens.app.services.embeddings.feature_store import FIRST_SHARD_SIZE, FeatureStore
from spooflens.app.services.explanations.faces import load_file_contexts
from spooflens.app.services.explanations.selection import ModelSelection, open_models
from spooflens.app.services.streams.replay import get_bank_sample_ids
from spooflens.core.media.boxes import Crop
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.labels import Label, get_verdict
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets.records import find_datasets, list_datasets
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.runs.streams import count_steps, has_model_updates
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.explain.embeddings.features import extract_features, list_feature_kinds
from spooflens.explain.embeddings.projection import (
    PROJECTION_METHODS,
    Points,
    deduplicate_rows,
    project_features,
    project_query_point,
    resolve_projection_method,
)

NEIGHBOR_COUNT = 8
POLL_SECONDS = 0.5
POINT_COLUMNS = ["id", "dataset", "label", "domain", "attack"]
LAYOUT_VERSION = 2  # part of a cached layout's key; increment it when the same features get other coordinates
FEATURE_TOLERANCE = 2e-3  # L2 distance of unit features; two passes of one network differ by less, from rounding


@dataclass(frozen=True)
class ProjectionRequest:
    """The inputs that determine a projection."""

    data: tuple[str, ...]
    """Dataset names. Ignored if `models.run` is set: the run's datasets are used instead."""
    models: ModelSelection = field(default_factory=ModelSelection)
    features: str = "final"
    layout: str = "umap"


@dataclass(frozen=True)
class QueryPoint:
    """A face from a file outside the datasets, positioned in an existing projection."""

    crop: Crop
    p_live: float
    verdict: Label
    point: Points
    neighbors: pd.DataFrame
    """The nearest rows of the projection's points, with a `cosine` column, nearest first."""


@dataclass(frozen=True)
class AdaptationEffect:
    """Whether a run's adaptation method changed the model and the projected features."""

    method: str
    updated: bool
    features_changed: bool


class EmbeddingProjection:
    """The currently available state of a requested projection.

    It covers the faces whose features are cached, and uses PCA until `compute_projection` has stored the target layout.

    Attributes:
        faces: The faces whose features are cached.
        layout: The layout that `get_points` uses.
        target_layout: The requested layout, or PCA if there are too few distinct points for it.
    """

    def __init__(
        self, workspace: Workspace, request: ProjectionRequest, progress: ProgressCallback = null_progress
    ) -> None:
        self.workspace, self.request = workspace, request
        self.models = open_models(workspace, request.models, progress)
        self.feature_kinds = list_feature_kinds(self.models[0].model_info)
        if request.features not in self.feature_kinds:
            raise UsageError(
                f"this model has no {request.features} features; choose from {', '.join(self.feature_kinds)}"
            )
        self.store = FeatureStore(workspace, find_datasets(workspace, self._get_dataset_names()), self.models)
        self.faces = self.store.get_cached_faces()
        if len(self.faces) < min(FIRST_SHARD_SIZE, len(self.store.faces)):
            self.store.compute_missing(FIRST_SHARD_SIZE)
            self.faces = self.store.get_cached_faces()
        self.target_layout = self._select_layout()
        self.layout = self.target_layout if self.get_layout_file(self.target_layout).exists() else "pca"

    def _select_layout(self) -> str:
        """Return the requested layout, or PCA if there are too few distinct points for it."""
        layout = resolve_projection_method(len(self.store.faces) * len(self.models), self.request.layout)
        if self.missing_count or self.get_layout_file(layout).exists():
            return layout
        return resolve_projection_method(len(deduplicate_rows(self.get_features())[0]), layout)

    def _get_dataset_names(self) -> list[str]:
        if self.request.models.run is None:
            return list(self.request.data)
        run = find_run(self.workspace, self.request.models.run)
        if names := [dataset.name for dataset in list_datasets(self.workspace) if dataset.id in run.dataset_ids]:
            return names
        raise SpooflensError(f"run {run.id} streamed no dataset that still exists")

    @property
    def missing_count(self) -> int:
        return len(self.store.faces) - len(self.faces)

    @property
    def is_complete(self) -> bool:
        return not self.missing_count and self.layout == self.target_layout

    def get_layout_file(self, layout: str) -> Path:
        """Return the cache file of the coordinates under `layout`. It may not exist yet."""
        models = [(model.ref.hash, model.engine.name) for model in self.models]
        keys = self.store.get_cache_keys(self.store.faces).tolist()
        cache_key = repr((LAYOUT_VERSION, models, self.request.features, layout, keys))
        name = f"layout-{hashlib.sha256(cache_key.encode()).hexdigest()[:32]}.npy"
        return self.workspace.get_cache_directory(self.store.datasets) / name

    def get_features(self) -> np.ndarray:
        """Return a row for each face under each model. A face that adaptation left unchanged has two equal rows."""
        return np.concatenate(self._features_by_model)

    @cached_property
    def _features_by_model(self) -> list[np.ndarray]:
        source, *adapted = (self.store.read_array(model, self.faces, self.request.features) for model in self.models)
        for features in adapted:
            unchanged = np.linalg.norm((features - source).astype(np.float32), axis=1) < FEATURE_TOLERANCE
            features[unchanged] = source[unchanged]
        return [source, *adapted]

    def describe_adaptation(self) -> AdaptationEffect | None:
        """Return what the requested run changed, or None if the request has no run."""
        if (run := self.request.models.run) is None:
            return None
        step = self.request.models.step or count_steps(self.workspace, run)
        return AdaptationEffect(
            method=find_run(self.workspace, run).settings["method"],
            updated=has_model_updates(self.workspace, run, step),
            features_changed=not np.array_equal(self._features_by_model[0], self._features_by_model[-1]),
        )

    def get_points(self) -> pd.DataFrame:
        """Return a row for each non-excluded face under each model.

        Returns:
            The `POINT_COLUMNS`, and `x`, `y`, `p_live`, `verdict`, `adapted` and `in_bank`.
        """
        tables: list[pd.DataFrame] = []
        for model in self.models:
            scores = self.store.read_array(model, self.faces, "p_live")
            verdicts = [get_verdict(p_live, model.model.threshold) for p_live in scores]
            tables.append(self.faces[POINT_COLUMNS].assign(p_live=scores, verdict=verdicts, adapted=bool(tables)))
        rows, (x, y) = pd.concat(tables, ignore_index=True), self._get_coordinates().T
        rows = rows.assign(x=x, y=y, in_bank=rows["adapted"] & rows["id"].isin(self._get_bank_samples()))
        return rows[np.tile(self._included_mask, len(self.models))].reset_index(drop=True)

    @property
    def _included_mask(self) -> np.ndarray:
        return ~self.faces["excluded"].to_numpy(bool)

    def _get_coordinates(self) -> Points:
        if self.missing_count:
            return project_features(self.get_features(), "pca")
        if not (file := self.get_layout_file(self.layout)).exists():
            _save_layout(file, project_features(self.get_features(), self.layout))
        return np.load(file)

    def _get_bank_samples(self) -> list[int]:
        run, step = self.request.models.run, self.request.models.step
        queues = get_bank_sample_ids(self.workspace, run, step).values() if run else ()
        return [sample for queue in queues for sample in queue]

    def project_file(self, path: Path, points: pd.DataFrame) -> QueryPoint:
        """Position the largest face in a file among the points of the last model. Nothing is stored.

        Args:
            path: An image or video file.
            points: The result of `get_points`.
        """
        loaded_model, rows = self.models[-1], points.tail(self._included_mask.sum())
        crop = load_file_contexts(path, loaded_model.crop_spec)[0].crop
        (features,) = extract_features([loaded_model.engine], [crop])
        existing_features = self._features_by_model[-1][self._included_mask]
        point, nearest, cosines = project_query_point(
            features[self.request.features][0], existing_features, rows[["x", "y"]].to_numpy(), NEIGHBOR_COUNT
        )
        p_live = float(features["p_live"][0])
        neighbors = rows.iloc[nearest].assign(cosine=cosines)
        return QueryPoint(crop, p_live, get_verdict(p_live, loaded_model.model_info.threshold), point, neighbors)


def compute_projection(
    workspace: Workspace, request: ProjectionRequest, progress: ProgressCallback = null_progress
) -> None:
    """Compute and cache all features and the target layout. Features computed before a cancellation stay cached.

    Args:
        workspace: The workspace that holds the datasets, the models and the cache.
        request: The projection to compute.
        progress: The progress callback, which may raise to cancel.
    """
    projection = EmbeddingProjection(workspace, request, progress)
    if projection.missing_count:
        projection.store.compute_missing(progress=progress)
        projection = EmbeddingProjection(workspace, request, progress)
    if not (file := projection.get_layout_file(projection.target_layout)).exists():
        points = _project_until_canceled(projection.get_features(), projection.target_layout, progress)
        _save_layout(file, points)


def _project_until_canceled(features: np.ndarray, layout: str, progress: ProgressCallback) -> Points:
    """Project in a daemon thread, since UMAP and t-SNE have no progress callback through which to cancel them."""
    result: Future[Points] = Future()

    def run_projection() -> None:
        try:
            result.set_result(project_features(features, layout))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run_projection, daemon=True).start()
    while not wait([result], POLL_SECONDS).done:
        progress(f"Laying out {len(features):,} points with {PROJECTION_METHODS[layout]}", 0, 0)
    return result.result()


def _save_layout(file: Path, points: Points) -> None:
    with atomic_write(file) as temporary_path:
        np.save(temporary_path, points)
