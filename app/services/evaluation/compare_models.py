"""Comparison of several models on several datasets."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from spooflens.app.services.evaluation.comparison_report import ModelComparison
from spooflens.app.services.evaluation.sample_selection import (
    record_scores,
    select_evaluation_samples,
    validate_evaluation_options,
)
from spooflens.app.services.models.leakage import Leakage, find_leakage
from spooflens.app.services.models.model_store import open_model
from spooflens.core.evaluation.model_comparison import iter_model_differences
from spooflens.core.evaluation.prediction_table import aggregate_by_file, summarize_predictions
from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.scoring.scorer import BATCH_SIZE
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import load_samples, prepare_crops, read_crop
from spooflens.data_catalog.datasets.records import Dataset, find_datasets
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.data_catalog.storage.models import find_model
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class _ModelResult:
    """The result of one model on one dataset, or on all datasets pooled."""

    row: dict[str, Any]
    predictions: pd.DataFrame
    seconds: float


@dataclass(frozen=True)
class _DatasetPlan:
    """The selected samples of one dataset: for each model, a table with its crops and its train/test leakage."""

    tables: list[pd.DataFrame]
    leakages: list[Leakage]
    notes: list[str]


def compare(
    workspace: Workspace,
    models: Sequence[str],
    data: Sequence[str],
    progress: ProgressCallback = null_progress,
    *,
    split: str | None = None,
    video_score: Pooling = WORST_WINDOW,
) -> ModelComparison:
    """Evaluate several models on the same samples, and test whether their errors differ.

    Args:
        workspace: The workspace that holds the models and datasets, and stores the runs.
        models: Model names.
        data: Dataset names.
        progress: Called with the stage, the completed count and the total.
        split: "train", "dev", "test" or "all". By default, the test split of each dataset that any of the models was
            fitted on, and all samples of the others.
        video_score: The rule that pools the frames of a video: "worst_stretch" or "mean".

    Returns:
        Each model's rates on each dataset, and the paired tests.

    Raises:
        UsageError: If `models` is empty, or `split` or `video_score` is invalid.
        SpooflensError: If a model, dataset or split does not exist.
    """
    validate_evaluation_options(split, video_score)
    model_refs = [
        find_model(workspace, name) for name in dict.fromkeys([models] if isinstance(models, str) else models)
    ]
    if not model_refs:
        raise UsageError("choose at least one model")
    datasets, names = find_datasets(workspace, data), [model.name for model in model_refs]
    with RunRecorder(workspace, "compare", {"models": names, "split": split}, None, datasets, video_score) as run:
        loaded = [open_model(workspace, model, progress) for model in model_refs]
        prepare_crops(workspace, datasets, [model.crop_spec for model in loaded], progress)
        plans = {dataset: _plan_dataset(workspace, loaded, dataset, split, progress) for dataset in datasets}
        results_by_dataset = {
            dataset.name: _evaluate_dataset(run, loaded, dataset, plan, progress) for dataset, plan in plans.items()
        }
        notes = [note for plan in plans.values() for note in plan.notes]
        groups: dict[str | None, list[_ModelResult]] = dict(results_by_dataset.items())
        if len(datasets) > 1:
            groups[None] = [
                _merge_results(model_results, video_score)
                for model_results in zip(*results_by_dataset.values(), strict=True)
            ]
        model_differences = [
            difference
            for name, group in groups.items()
            for difference in iter_model_differences(
                name, {result.row["model"]: aggregate_by_file(result.predictions, video_score) for result in group}
            )
        ]
        results = [result.row for group in results_by_dataset.values() for result in group]
        comparison = ModelComparison(
            run.id, names, results, [result.row for result in groups.get(None, [])], model_differences, notes
        )
        run.metrics = comparison.as_dict()
    return comparison


def _plan_dataset(
    workspace: Workspace, models: Sequence[LoadedModel], dataset: Dataset, split: str | None, progress: ProgressCallback
) -> _DatasetPlan:
    by_crop_spec = {
        crop_spec: load_samples(workspace, [dataset], crop_spec, progress)
        for crop_spec in {model.crop_spec for model in models}
    }
    samples = by_crop_spec[models[0].crop_spec]
    leakages = [find_leakage(workspace, model.model_info.provenance, samples, [dataset], progress) for model in models]
    selected, narrowed = select_evaluation_samples(
        samples, split, np.any([leakage.files for leakage in leakages], axis=0)
    )
    notes = [f"A model was fitted on {name}, so all are scored on its test split only." for name in narrowed]
    tables = [by_crop_spec[model.crop_spec][selected].reset_index(drop=True) for model in models]
    return _DatasetPlan(tables, [leakage.select(selected) for leakage in leakages], notes)


def _evaluate_dataset(
    parent: RunRecorder, models: Sequence[LoadedModel], dataset: Dataset, plan: _DatasetPlan, progress: ProgressCallback
) -> list[_ModelResult]:
    """Record a separate run for each model, as `evaluate` would."""
    results = []
    scored = score_with_models(models, plan.tables, f"Scoring {dataset.name}", progress)
    for model, samples, leakage, scores, seconds in zip(models, plan.tables, plan.leakages, *scored, strict=True):
        settings = {"engine": model.scorer.engine, "comparison": parent.id}
        threshold = model.model_info.threshold
        with RunRecorder(parent.workspace, "evaluate", settings, model.ref, [dataset], parent.video_score) as run:
            record_scores(run, samples, scores.tolist(), threshold, leakage)
            run.metrics["ms_per_face"] = _compute_ms_per_face(seconds, samples)
        row = {"model": model.ref.name, "dataset": dataset.name, "run": run.id} | run.metrics
        results.append(_ModelResult(row, samples.assign(p_live=scores, threshold=threshold), seconds))
    return results


def score_with_models(
    models: Sequence[LoadedModel], tables: Sequence[pd.DataFrame], stage: str, progress: ProgressCallback
) -> tuple[np.ndarray, list[float]]:
    """Score the same samples with several models, reading each crop once.

    The models alternate at each batch, so that system load affects their timings equally.

    Args:
        models: The models to run.
        tables: For each model, the same samples with that model's `crop_file`.
        stage: The stage name for `progress`.
        progress: Called before each batch.

    Returns:
        Scores of shape [models, samples], with NaN where there is no face, and each model's inference time in seconds.
    """
    face_indices, files = (
        np.flatnonzero(tables[0]["status"] == "ok"),
        [table["crop_file"].to_numpy() for table in tables],
    )
    scores, seconds = np.full((len(models), len(tables[0])), np.nan), [0.0] * len(models)
    for batch_index, batch in enumerate(iter_batches(face_indices, BATCH_SIZE, progress, stage)):
        crops = {file: read_crop(file) for file in {file for model_inputs in files for file in model_inputs[batch]}}
        for index, model in enumerate(models):
            model_inputs = [crops[file] for file in files[index][batch]]
            if batch_index == 0:
                model.scorer.compute_p_live(model_inputs[:1])  # warm-up, excluded from the timing
            start_time = time.perf_counter()
            scores[index, batch] = model.scorer.compute_p_live(model_inputs)
            seconds[index] += time.perf_counter() - start_time
    return scores, seconds


def _merge_results(results: Sequence[_ModelResult], video_score: Pooling) -> _ModelResult:
    predictions, seconds = (
        pd.concat([result.predictions for result in results], ignore_index=True),
        sum(result.seconds for result in results),
    )
    row = {"model": results[0].row["model"], "dataset": None, "ms_per_face": _compute_ms_per_face(seconds, predictions)}
    row |= summarize_predictions(predictions, results[0].row["threshold"], video_score).as_dict()
    row["own_training_data"] = any(result.row["own_training_data"] for result in results)
    row["fitted_on"] = sum(result.row["fitted_on"] for result in results)
    return _ModelResult(row, predictions, seconds)


def _compute_ms_per_face(seconds: float, samples: pd.DataFrame) -> float | None:
    return 1000 * seconds / face_count if (face_count := int((samples["status"] == "ok").sum())) else None
