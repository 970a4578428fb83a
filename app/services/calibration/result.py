"""The result of `calibrate` and `improve`."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import pandas as pd

from spooflens.core.evaluation.prediction_table import EvaluationSummary, compare_predictions, summarize_predictions
from spooflens.core.metrics.error_rates import ErrorRates
from spooflens.core.metrics.significance import PairedTest


@dataclass(frozen=True)
class ErrorComparison:
    """The errors of a base model and of its calibrated version, on the same samples.

    Attributes:
        base: The base model's name.
        model: The new model's name.
        before: The base model's metrics.
        after: The cross-validated metrics of the new model, or None if no sample could be held out.
        test: The paired test between the two, or None likewise.
    """

    base: str
    model: str
    before: EvaluationSummary
    after: EvaluationSummary | None
    test: PairedTest | None

    @classmethod
    def from_predictions(cls, base: str, model: str, before: pd.DataFrame, after: pd.DataFrame | None) -> Self:
        """Compare two prediction tables that have the same rows and the same threshold."""
        threshold = float(before["threshold"].iloc[0])
        if after is None:
            return cls(base, model, summarize_predictions(before, threshold), None, None)
        summaries = summarize_predictions(before, threshold), summarize_predictions(after, threshold)
        return cls(base, model, *summaries, compare_predictions(before, after))

    @property
    def is_better(self) -> bool:
        """Whether the new model's held-out HTER is lower, significantly or not."""
        return self.test is not None and self.test.difference > 0


@dataclass(frozen=True)
class CalibrationResult:
    """A model that `calibrate` or `improve` has stored, and its errors before and after.

    A sample is a photo or a video for `calibrate`, and a face for `improve`.

    Attributes:
        run: The run's ID.
        model: The new model's name.
        threshold: The new model's threshold.
        live: The number of live samples in the final fit.
        spoof: The number of spoof samples in the final fit.
        faces_trained: The number of faces in the final fit.
        faces_held_out: The number of faces that were held out from some fit.
        held_out: `dev split`, or the unit of the folds: `captures`, `domains`, `subjects` or `clips`. None if no
            sample could be held out.
        change: The metrics before and after, and the paired test between them.
        leaked_count: How many of the evaluated samples the base model was fitted on. They bias the errors downward.
        dropped_count: The number of faces that `improve` did not use, because their class was too large.
        skipped: The path and the reason for each file that gave no face.
        notes: Warnings about fallback crops.
    """

    run: int
    model: str
    threshold: float
    live: int
    spoof: int
    faces_trained: int
    faces_held_out: int
    held_out: str | None
    change: ErrorComparison
    leaked_count: int
    dropped_count: int
    skipped: list[tuple[str, str]]
    notes: list[str]

    @property
    def before(self) -> ErrorRates:
        """The base model's error rates."""
        return self.change.before.rates

    @property
    def after(self) -> ErrorRates | None:
        """The new model's cross-validated error rates, or None if no sample could be held out."""
        return self.change.after.rates if self.change.after else None

    def to_metrics(self) -> dict[str, Any]:
        """Return the run's stored metrics. They omit `skipped`, so that they name no file and no subject."""
        before, after = self.change.before.as_dict(), self.change.after.as_dict() if self.change.after else {}
        return {
            "hter": after.get("hter"),
            "estimates": after.get("estimates", {}),
            "hter_before": before["hter"],
            "estimates_before": before["estimates"],
            "threshold": self.threshold,
            "calibration": {
                "live": self.live,
                "spoof": self.spoof,
                "leaked_count": self.leaked_count,
                "dropped_count": self.dropped_count,
                "notes": self.notes,
                "test": asdict(self.change.test) if self.change.test else None,
            },
        }
