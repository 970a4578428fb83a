"""The result of an evaluation, and the evaluation of score files. This module does not import torch."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from spooflens.app.services.formatting import format_percent
from spooflens.core.evaluation.prediction_table import (
    EvaluationSummary,
    aggregate_by_file,
    compute_eer_threshold,
    get_duplicate_groups,
    summarize_predictions,
)
from spooflens.core.evaluation.release_check import ReleaseCheck, check_release
from spooflens.core.metrics.error_rates import REVERSED_AUC
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.labels import CLASSES
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows, read_predictions
from spooflens.data_catalog.runs.score_files import IS_BOB_FORMAT, read_scores, write_bob_scores
from spooflens.data_catalog.storage.workspace import Workspace


@dataclass(frozen=True)
class Evaluation:
    """The error rates of a model or a score file, and the ID of the run that stores them."""

    run: int
    summary: EvaluationSummary
    """The rates per image or video."""
    per_frame: EvaluationSummary | None
    """The rates per frame, or None if no video has several frames."""
    own_training_data: bool
    notes: tuple[str, ...]
    """Warnings that qualify the rates."""
    fitted_on: int = 0
    """The number of samples that the model was fitted on."""
    arbitrary_threshold: bool = False
    """Whether scores that are not probabilities were measured at the default of 0.5. Such rates cannot be gated."""

    def gate(self, require: str) -> ReleaseCheck:
        """Check the upper bounds of the rates against the limits in `require`, such as `apcer<=0.05,bpcer<=0.1`."""
        return check_release(self.summary.estimates, require, self.fitted_on, self.arbitrary_threshold)

    def as_dict(self) -> dict[str, Any]:
        """Return the summary and the other fields merged into one dictionary."""
        return self.summary.as_dict() | {
            "per_frame": self.per_frame and self.per_frame.as_dict(),
            "own_training_data": self.own_training_data,
            "fitted_on": self.fitted_on,
            "arbitrary_threshold": self.arbitrary_threshold,
            "notes": self.notes,
        }


def record_evaluation(
    run: RunRecorder,
    predictions: pd.DataFrame,
    threshold: float,
    notes: Sequence[str] = (),
    is_training_data: bool = False,
    fitted_on: int = 0,
    arbitrary_threshold: bool = False,
) -> Evaluation:
    """Compute the rates of `predictions` at `threshold`, and store both in `run`.

    The remaining arguments become fields of the returned `Evaluation`.
    """
    summary, frames = (
        summarize_predictions(predictions, threshold, run.video_score),
        predictions.assign(scene=get_duplicate_groups(predictions)),
    )
    per_frame = (
        summarize_predictions(frames.assign(video=None), threshold) if summary.samples < len(predictions) else None
    )
    evaluation = Evaluation(
        run=run.id,
        summary=summary,
        per_frame=per_frame and replace(per_frame, unit="frame"),
        own_training_data=is_training_data,
        notes=(*notes, *_describe_reversed_labels(summary)),
        fitted_on=fitted_on,
        arbitrary_threshold=arbitrary_threshold,
    )
    run.add(predictions=predictions)
    run.metrics = evaluation.as_dict()
    return evaluation


def _describe_reversed_labels(summary: EvaluationSummary) -> list[str]:
    if summary.rates.auc is None or summary.rates.auc >= REVERSED_AUC:
        return []
    return [
        f"The AUC is {format_percent(summary.rates.auc)}, far below chance: attacks score higher than live faces."
        " The labels may be reversed, or a higher score may mean spoof."
    ]


def evaluate_scores(
    workspace: Workspace,
    file: Path,
    threshold: float | None = None,
    dev_file: Path | None = None,
    video_score: Pooling = WORST_WINDOW,
) -> Evaluation:
    """Measure the error rates of a score file, and store them as a run.

    Args:
        workspace: The workspace that stores the run.
        file: A CSV file for `read_scores`. The rows of a video must be in time order.
        threshold: The minimum score that is accepted. The default is 0.5, unless `dev_file` is given.
        dev_file: A score file whose EER threshold is used.
        video_score: The rule that pools the frames of a video.

    Raises:
        UsageError: If both `threshold` and `dev_file` are given, or `threshold` is not finite.
    """
    if threshold is not None and dev_file:
        raise UsageError("give a threshold or a file of dev scores, not both")
    if threshold is not None and not abs(threshold) < float("inf"):
        raise UsageError(f"the threshold must be a finite number, got {threshold}")
    scores, notes, fitted_on = _read_score_rows(file), [], 0
    is_arbitrary = scores.attrs[IS_BOB_FORMAT] and threshold is None and not dev_file
    if dev_file:
        threshold = _compute_dev_threshold(dev_file, video_score)
        notes.append(f"The threshold is the equal-error point of {dev_file.name}.")
        if filecmp.cmp(file, dev_file, shallow=False):
            fitted_on = len(aggregate_by_file(scores))
            notes.append("The dev scores are the test scores, so these rates are optimistic.")
    elif threshold is None:
        threshold = 0.5
    if is_arbitrary:
        notes.append("bob.pad scores have no fixed scale, so 0.5 may not suit them; give a threshold or dev scores.")
    settings = {"scores": str(file), "dev_scores": dev_file and str(dev_file)}
    with RunRecorder(workspace, "evaluate", settings, video_score=video_score) as run:
        predictions = build_prediction_rows(scores, scores["p_live"].tolist(), threshold)
        return record_evaluation(run, predictions, threshold, notes, bool(fitted_on), fitted_on, is_arbitrary)


def save_scores(workspace: Workspace, run: int, file: Path) -> None:
    """Write the predictions of `run` to `file` as a bob.pad CSV, with one row per frame."""
    predictions = read_predictions(workspace, run)
    if predictions["dataset"].nunique() > 1:  # subject and video names are unique only within a dataset
        for column in ("subject", "video"):
            predictions[column] = predictions["dataset"] + "/" + predictions[column].astype("str")
    write_bob_scores(predictions, file)


def _read_score_rows(file: Path) -> pd.DataFrame:
    scores = read_scores(file)
    return scores.assign(dataset=file.name, status=scores["p_live"].isna().map({True: "no_face", False: "ok"}))


def _compute_dev_threshold(file: Path, video_score: Pooling) -> float:
    scores = _read_score_rows(file).dropna(subset="p_live")
    if not set(CLASSES) <= set(scores["label"]):
        raise SpooflensError(f"{file.name} needs live and spoof scores to give a threshold")
    return compute_eer_threshold(scores, video_score)
