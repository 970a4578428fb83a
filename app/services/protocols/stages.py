"""The training runs, evaluations and streams of a protocol. Each runs once, and its result is cached."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from spooflens.app.services.evaluation.distributed_run import open_distributed_run
from spooflens.app.services.evaluation.evaluate import score_samples
from spooflens.app.services.evaluation.result import record_evaluation
from spooflens.app.services.evaluation.sample_selection import describe_leakage
from spooflens.app.services.models.leakage import find_leakage
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.adaptation import run_stream
from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.sources import create_dataset_source
from spooflens.app.services.streams.stream import AdaptationStream
from spooflens.app.services.training.cache import score_with_trunk_cache
from spooflens.app.services.training.trainer import TrainingPlan, compute_fingerprint, run_training_plan
from spooflens.core.adaptation.registry import find_method
from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.inference.distributed import run_on_rank_zero
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.metrics.temporal_pooling import MEAN, Pooling
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.engine_options import get_requested_engine
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.protocols.definition import ProtocolRow
from spooflens.data_catalog.runs.records import build_prediction_rows
from spooflens.data_catalog.storage.models import find_model, find_model_by_hash
from spooflens.data_catalog.storage.workspace import Workspace

StageResult = dict[str, Any]
"""A run's ID, rates and notes."""


def get_protocol_engine() -> str:
    """Return the user's engine, or else fp32, so that a published table does not depend on the processor."""
    return get_requested_engine() or "fp32"


@dataclass(frozen=True)
class ProtocolTarget:
    """The samples that one column of a protocol is evaluated on, with the pooling rule for their videos."""

    datasets: Sequence[Dataset]
    samples: pd.DataFrame
    video_score: Pooling


@dataclass
class StageCache:
    """The results of finished stages, in files that are deleted with any dataset that the stage used."""

    workspace: Workspace
    ignore_existing: bool
    """Whether to ignore results that earlier commands wrote."""
    _written: set[Path] = field(default_factory=set)

    def load(self, datasets: Sequence[Dataset], key: str) -> StageResult | None:
        """Return the result under `key`, or None."""
        file = self._get_path(datasets, key)
        return (
            json.loads(file.read_bytes())
            if file.exists() and (not self.ignore_existing or file in self._written)
            else None
        )

    def save(self, datasets: Sequence[Dataset], key: str, result: StageResult) -> None:
        """Store `result` under `key`."""
        with atomic_write(file := self._get_path(datasets, key)) as temporary_path:
            temporary_path.write_bytes(json.dumps(result).encode())
        self._written.add(file)

    def _get_path(self, datasets: Sequence[Dataset], key: str) -> Path:
        return self.workspace.get_cache_directory(dataset.id for dataset in datasets) / "protocols" / f"{key}.json"


@dataclass(frozen=True)
class ProtocolStage:
    """One row of a protocol on one task."""

    cache: StageCache
    task: str
    row: ProtocolRow
    source: TrainingPlan | ModelRef
    progress: ProgressCallback

    def compute_results(self, target: ProtocolTarget, seeds: range) -> list[StageResult]:
        """Return one evaluation or, if the row has an adaptation method, one stream result for each seed."""
        if not self.row.method:
            return [self._run_cached(target, None, partial(self._evaluate, target))]
        method = [self.row.method, find_method(self.row.method, **self.row.adaptation).settings.model_dump()]
        return [self._run_cached(target, [*method, seed], partial(self._adapt, target, seed)) for seed in seeds]

    def _run_cached(
        self, target: ProtocolTarget, method_key: Any, compute_result: Callable[[LoadedModel], StageResult]
    ) -> StageResult:
        if isinstance(self.source, ModelRef):
            datasets, model = target.datasets, self.source.hash
        else:
            datasets, model = [*self.source.datasets, *target.datasets], _compute_model_key(self.source)
        key = compute_fingerprint(
            target.samples, model, method_key, get_protocol_engine(), *_get_pooling_key(target.video_score)
        )
        if not (result := run_on_rank_zero(self.cache.load, datasets, key)):
            result = compute_result(
                open_model(self.cache.workspace, self._get_or_train_model(), self.progress, get_protocol_engine())
            )
            run_on_rank_zero(self.cache.save, datasets, key, result)
        return result

    def _get_or_train_model(self) -> ModelRef:
        workspace, plan = self.cache.workspace, self.source
        if isinstance(plan, ModelRef):
            return plan
        if trained := run_on_rank_zero(self.cache.load, plan.datasets, _compute_model_key(plan)):
            with suppress(SpooflensError):  # it was deleted, and is trained again
                return run_on_rank_zero(find_model_by_hash, workspace, trained["hash"])
        task = re.sub(r"\W+", "-", self.task)[:60]
        name = f"{task}-{plan.config.arch}-{_compute_model_key(plan)[:8]}"
        run_training_plan(
            workspace, plan, name, replace=True, restart=self.cache.ignore_existing, progress=self.progress
        )
        model = run_on_rank_zero(find_model, workspace, name)
        run_on_rank_zero(self.cache.save, plan.datasets, _compute_model_key(plan), {"hash": model.hash})
        return model

    def _evaluate(self, target: ProtocolTarget, loaded: LoadedModel) -> StageResult:
        workspace, threshold = self.cache.workspace, loaded.model_info.threshold
        warnings = _build_leakage_warnings(workspace, target, loaded)
        settings = {"engine": loaded.scorer.engine, "task": self.task, "row": self.row.name}
        with open_distributed_run(
            workspace, "evaluate", settings, loaded.ref, target.datasets, target.video_score
        ) as run:
            if isinstance(self.source, TrainingPlan):
                scores = score_with_trunk_cache(
                    workspace, loaded.engine, target.samples, self.source.settings, self.progress
                )
            else:
                scores = score_samples(loaded.scorer, target.samples, self.progress)
            predictions = build_prediction_rows(target.samples, scores, threshold)
            return {"run": run.id} | record_evaluation(run, predictions, threshold, warnings, bool(warnings)).as_dict()

    def _adapt(self, target: ProtocolTarget, seed: int, loaded: LoadedModel) -> StageResult:
        """Run a stream. Its updates are sequential, so under torchrun rank zero runs it alone."""

        def stream() -> StageResult:
            encoder, method = BatchEncoder(loaded), find_method(str(self.row.method), **self.row.adaptation)
            source = create_dataset_source(encoder, target.datasets, target.samples, "shuffled", seed, mixed=True)
            (done,) = run_stream(
                AdaptationStream(self.cache.workspace, encoder, source, [method], target.video_score), self.progress
            )
            return {"run": done.run, "seconds": done.seconds} | done.adapted.as_dict()

        return run_on_rank_zero(stream) | {"notes": _build_leakage_warnings(self.cache.workspace, target, loaded)}


def _compute_model_key(plan: TrainingPlan) -> str:
    """Include the pooling rule, which changes the threshold though not the weights."""
    rule = _get_pooling_key(plan.video_score)
    return compute_fingerprint(plan.faces, plan.fingerprint, rule) if rule else plan.fingerprint


def _get_pooling_key(video_score: Pooling) -> list[str]:
    """Omit mean pooling, since the cache keys of workspace format 1 used it implicitly."""
    return [] if video_score == MEAN else [video_score]


def _build_leakage_warnings(workspace: Workspace, target: ProtocolTarget, loaded: LoadedModel) -> list[str]:
    leakage = run_on_rank_zero(find_leakage, workspace, loaded.model_info.provenance, target.samples, target.datasets)
    return describe_leakage(target.samples, target.samples["label"].notna().to_numpy(), leakage)
