"""Error rates of a table of predictions."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from spooflens.core.evaluation.video_scores import VIDEO_KEY_COLUMNS, VideoScoreAccumulator, describe_units, get_units
from spooflens.core.metrics.error_rates import ErrorRates, rates
from spooflens.core.metrics.rate_estimates import Estimates, RateEstimator
from spooflens.core.metrics.significance import PairedTest, run_paired_test
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.metrics.thresholds import eer_threshold
from spooflens.core.utils.labels import LIVE, SPOOF


@dataclass(frozen=True)
class EvaluationSummary:
    """The sample counts and error rates of a prediction table at one threshold. A video counts as one sample."""

    samples: int
    no_face: int
    errors: int
    threshold: float
    rates: ErrorRates
    unit: str | None = None
    """The unit of the rates: "picture", "video", "frame", a score file's "sample", or several joined by "or"."""
    video_score: Pooling | None = None
    """The pooling rule of the video scores, or None without videos."""
    estimates: Estimates = field(default_factory=dict)
    """Each rate with its counts and interval."""

    def as_dict(self) -> dict[str, Any]:
        """Return the fields, with the entries of `rates` at the top level."""
        fields = asdict(self)
        return {name: value for name, value in fields.items() if name != "rates"} | fields["rates"]


def is_outdated(metrics: Mapping[str, Any]) -> bool:
    """Return whether a run's stored intervals predate the current rules, so that they differ from recomputed ones."""
    return "estimates" in metrics and "auc" in metrics and "bpnrr" not in metrics


def aggregate_by_file(predictions: pd.DataFrame, video_score: Pooling = WORST_WINDOW) -> pd.DataFrame:
    """Return one row per image or video, with pooled video scores. The column `file` is the index of its first row."""
    predictions = predictions.reset_index(drop=True)
    table = predictions.reindex(
        columns=[*VIDEO_KEY_COLUMNS, "label", "attack", "subject", "status", "p_live", "threshold"]
    )
    table = table.assign(scene=get_duplicate_groups(predictions), file=predictions.index)
    table = table.astype({"p_live": float}).sort_values(
        "p_live", kind="stable"
    )  # so that `first` prefers scored frames
    frames = table[table["video"].notna()]
    first_rows = frames.groupby(VIDEO_KEY_COLUMNS, dropna=False)["file"].transform("min")
    frames = frames.assign(
        file=first_rows, p_live=VideoScoreAccumulator(video_score).add(predictions).reindex(frames.index)
    )
    videos = frames.groupby(VIDEO_KEY_COLUMNS, dropna=False).first().reset_index()
    return pd.concat([table[table["video"].isna()], videos], ignore_index=True)


def get_duplicate_groups(predictions: pd.DataFrame) -> pd.Series:
    """Return a group number that dependent rows share.

    A row without a stored `scene` is grouped with the other frames of its video or camera.
    """
    rows = predictions.reindex(columns=[*VIDEO_KEY_COLUMNS, "scene", "path", "frame"])
    is_frame = rows["frame"].notna() | (rows["dataset"].isna() & ("dataset" in predictions))
    videos = rows["video"].astype("str").fillna(rows["path"].astype("str").fillna("").where(is_frame))
    group_numbers = videos.groupby([rows["dataset"].astype("str").fillna(""), videos]).ngroup()
    return rows["scene"].astype(float).fillna(-1 - group_numbers)


def encode_subjects(files: pd.DataFrame) -> np.ndarray:
    """Return a number for each named subject, and NaN for other rows. Subject names are local to their dataset."""
    datasets, subject_names = files["dataset"].astype("str").fillna(""), files["subject"].astype("str")
    return subject_names.groupby([datasets, subject_names]).ngroup().to_numpy()


def build_estimator(files: pd.DataFrame) -> RateEstimator:
    """Return a `RateEstimator` for the result of `aggregate_by_file`."""
    labels, attacks = to_name_array(files["label"]), to_name_array(files["attack"])
    return RateEstimator(
        files["p_live"], labels, attacks, scenes=files["scene"].to_numpy(), subjects=encode_subjects(files)
    )


def to_name_array(column: pd.Series) -> np.ndarray:
    """Convert a text column to an object array, with None for missing values."""
    return column.to_numpy(dtype=object, na_value=None)


def summarize_predictions(
    predictions: pd.DataFrame, threshold: float, video_score: Pooling = WORST_WINDOW
) -> EvaluationSummary:
    """Compute the counts, error rates and confidence intervals of per-frame `predictions`.

    Args:
        predictions: One row per face, as from `build_prediction_rows`.
        threshold: The minimum `p_live` that is accepted.
        video_score: The rule that pools the frames of a video.
    """
    files = aggregate_by_file(predictions, video_score)
    unit, rule = describe_units(get_units(predictions), video_score)
    return EvaluationSummary(
        samples=len(files),
        no_face=int((files["status"] == "no_face").sum()),
        errors=int((files["status"] == "error").sum()),
        threshold=threshold,
        rates=rates(files["p_live"], to_name_array(files["label"]), threshold, to_name_array(files["attack"])),
        unit=unit,
        video_score=rule,
        estimates=build_estimator(files).estimate_all(threshold),
    )


def compute_eer_threshold(predictions: pd.DataFrame, video_score: Pooling = WORST_WINDOW) -> float:
    """Return the equal error rate threshold of `predictions`, after pooling videos with `video_score`."""
    files = aggregate_by_file(predictions, video_score)
    return eer_threshold(live=files["p_live"][files["label"] == LIVE], spoof=files["p_live"][files["label"] == SPOOF])


def compare_predictions(first: pd.DataFrame, second: pd.DataFrame, video_score: Pooling = WORST_WINDOW) -> PairedTest:
    """Run the paired test on two models' prediction rows, which must list the same samples in the same order."""
    return compare_files(*(aggregate_by_file(rows, video_score) for rows in (first, second)))


def compare_files(first: pd.DataFrame, second: pd.DataFrame) -> PairedTest:
    """Run the paired test on two results of `aggregate_by_file`, using the files that both models scored."""
    first, second = (files.sort_values("file", ignore_index=True) for files in (first, second))
    scored_by_both = first["p_live"].notna() & second["p_live"].notna()
    first, second = first[scored_by_both], second[scored_by_both]
    first_wrong, second_wrong = (
        (rows["p_live"] >= rows["threshold"]) != rows["label"].isin([LIVE]) for rows in (first, second)
    )
    return run_paired_test(
        first_wrong,
        second_wrong,
        to_name_array(first["label"]),
        scenes=first["scene"].to_numpy(),
        subjects=encode_subjects(first),
    )
