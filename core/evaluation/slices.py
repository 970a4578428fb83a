"""Error analysis of per-file predictions: rates by slice, and the most confident errors.

Every function takes `files` with the columns of `aggregate_by_file`.
"""

from dataclasses import dataclass

import pandas as pd

from spooflens.core.evaluation.prediction_table import build_estimator
from spooflens.core.metrics.rate_estimates import Estimates
from spooflens.core.utils.labels import CLASSES, LIVE, SPOOF, Label


@dataclass(frozen=True)
class Breakdown:
    """The rates of the worst slices of one column.

    Attributes:
        slices: The rates for each value of the column, by descending fraction of misclassified files.
        slice_count: The number of distinct values, including those omitted from `slices`.
    """

    slices: dict[str, Estimates]
    slice_count: int


def compute_breakdown(files: pd.DataFrame, column: str, threshold: float, limit: int) -> Breakdown:
    """Estimate the rates at `threshold` for the `limit` values of `column` with the highest fraction of errors.

    Ties go to the larger slice, then to the lower value. Slices without a scored, labeled file come last.
    """
    errors = _compute_errors(files, threshold).groupby(files[column])
    ranking = errors.agg(["mean", "size"]).sort_values(["mean", "size", column], ascending=[False, False, True])
    slices = {
        value: build_estimator(files.iloc[errors.indices[value]]).estimate_with_unscored(threshold)
        for value in ranking.index[:limit]
    }
    return Breakdown(slices, len(ranking))


def find_worst_errors(files: pd.DataFrame, label: Label, threshold: float, limit: int) -> pd.DataFrame:
    """Return up to `limit` rows of the class `label` that are misclassified at `threshold`, most confident first.

    Rows with equal scores stay in their order in `files`.
    """
    errors = files[files["label"].isin([label]) & (_compute_errors(files, threshold) == 1)]
    return errors.sort_values("p_live", ascending=label == LIVE, kind="stable").head(limit)


def _compute_errors(files: pd.DataFrame, threshold: float) -> pd.Series:
    """Return 1 for a misclassified file, 0 for a correct one, and NaN for one without a score or a label."""
    is_error = (files["p_live"] >= threshold) == files["label"].isin([SPOOF])
    return is_error.astype(float).where(files["p_live"].notna() & files["label"].isin(CLASSES))
