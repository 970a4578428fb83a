"""Selection of the samples to evaluate, and warnings about train/test leakage."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
import pandas as pd

from spooflens.app.services.evaluation.result import Evaluation, record_evaluation
from spooflens.app.services.models.leakage import Leakage
from spooflens.core.evaluation.prediction_table import aggregate_by_file
from spooflens.core.metrics.temporal_pooling import Pooling
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.crops.crop_store import build_fallback_notes
from spooflens.data_catalog.datasets.records import Dataset, list_datasets, read_samples
from spooflens.data_catalog.runs.records import Run, RunRecorder, build_prediction_rows, read_predictions
from spooflens.data_catalog.storage.workspace import Workspace

SPLITS = ("train", "dev", "test", "all")
MISSING_FILES_NOTE = (
    "Some files that the model was fitted on are in no dataset of this workspace. Identical copies of them are"
    " detected, but re-encoded copies and their subjects are not; import them to check for those."
)


def validate_evaluation_options(split: str | None, video_score: Pooling) -> None:
    """Raise `UsageError` if `split` or `video_score` is not one of the supported values."""
    if split not in (None, *SPLITS):
        raise UsageError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    if video_score not in get_args(Pooling):
        raise UsageError(f"unknown video score {video_score!r}; choose from {', '.join(get_args(Pooling))}")


def select_evaluation_samples(
    samples: pd.DataFrame, split: str | None, fitted: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Select the rows of `split` or, by default, restrict each dataset with `fitted` rows to its test split.

    Returns:
        The row mask, and the names of the datasets that were restricted by default.
    """
    if split:
        return get_split_mask(samples, split), []
    is_test = samples["split"].isin(["test"]).to_numpy()
    narrowed = sorted(set(samples["dataset"][is_test]) & set(samples["dataset"][fitted]))
    return is_test | ~samples["dataset"].isin(narrowed).to_numpy(), narrowed


def get_split_mask(samples: pd.DataFrame, split: str) -> np.ndarray:
    """Return the mask of the rows in `split`, or raise `SpooflensError` if a dataset has none."""
    selected = samples["split"].isin([split]).to_numpy() | (split == "all")
    if missing := sorted(set(samples["dataset"]) - set(samples["dataset"][selected])):
        raise SpooflensError(f"{', '.join(map(repr, missing))} has no {split} split; split it, or choose another split")
    return selected


def read_run_samples(workspace: Workspace, run: Run) -> dict[Dataset, pd.DataFrame]:
    """Return the samples that `run` scored, for each of its datasets that still exists."""
    sample_ids = read_predictions(workspace, run.id)["sample"]
    datasets = [dataset for dataset in list_datasets(workspace) if dataset.id in run.dataset_ids]
    tables = {dataset: read_samples(workspace, dataset, with_excluded=True) for dataset in datasets}
    return {dataset: samples[samples["id"].isin(sample_ids)] for dataset, samples in tables.items()}


def record_scores(
    run: RunRecorder,
    samples: pd.DataFrame,
    scores: list[float],
    threshold: float,
    leakage: Leakage,
    notes: Sequence[str] = (),
) -> Evaluation:
    """Store `scores` in `run` and return the evaluation, with warnings about `leakage` and fallback crops."""
    samples = samples.reset_index(drop=True)
    warnings = describe_leakage(samples, np.ones(len(samples), bool), leakage)
    notes = [
        *warnings,
        *notes,
        *[MISSING_FILES_NOTE] * leakage.has_missing_files,
        *build_fallback_notes(samples["crop_file"]),
    ]
    predictions, fitted_on = (
        build_prediction_rows(samples, scores, threshold),
        len(aggregate_by_file(samples[leakage.files])),
    )
    return record_evaluation(run, predictions, threshold, notes, bool(warnings), fitted_on)


def describe_leakage(samples: pd.DataFrame, selected: np.ndarray, leakage: Leakage) -> list[str]:
    """Return warnings about the `selected` samples that share files or subjects with the model's training data."""
    masks = (selected, leakage.files, leakage.near_duplicates, leakage.subjects & ~leakage.files)
    total, files, near_duplicates, subjects = (len(aggregate_by_file(samples[selected & mask])) for mask in masks)
    warnings = []
    if files:
        copies = f" {near_duplicates:,} of them are re-encoded copies or near-duplicates." if near_duplicates else ""
        warnings.append(
            f"This is the model's own training data: {files:,} of {total:,} samples trained, calibrated or adapted it,"
            f" or set its threshold.{copies} These rates say nothing about new faces."
        )
    if subjects:
        warnings.append(
            f"{subjects:,} of {total:,} samples are new files of subjects from the model's training data."
            " Expect more errors on new people."
        )
    return warnings
