"""The text of a `calibrate` or `improve` run, built from the counts that the run stores."""

from dataclasses import dataclass
from typing import Any

from spooflens.app.services.formatting import format_rate
from spooflens.core.evaluation.holdout import DEV_SPLIT
from spooflens.core.metrics.significance import PairedTest
from spooflens.data_catalog.runs.records import Run

RATE_TITLES = {"far": "Attacks accepted", "bpcer": "Live faces rejected", "hter": "HTER"}


@dataclass(frozen=True)
class CalibrationReport:
    """A run's before/after table and its messages. Models have the names that they had during the run.

    A run from an earlier version stored only its rates, so its heading, notes and conclusion are empty.
    """

    run: Run

    @property
    def base(self) -> str:
        return self.run.settings["base"]

    @property
    def rows(self) -> list[tuple[str, Any, Any]]:
        """The title of each rate, and its estimates before and after. An unmeasured estimate is None."""
        before, after = self.run.metrics["estimates_before"], self.run.metrics["estimates"]
        return [(title, before.get(name), after.get(name)) for name, title in RATE_TITLES.items()]

    @property
    def is_better(self) -> bool:
        return self._test is not None and self._test.difference > 0

    @property
    def heading(self) -> str:
        """What the model was fitted on, and what was held out."""
        run, details = self.run, self._details
        if not details:
            return ""
        if run.kind == "calibrate":
            summary = f"Calibrated {run.model} on {details['live']} live and {details['spoof']} spoof captures"
            method = "Each is judged by a fit that left it out." if self._test else "Measuring it takes two of each."
            return f"{summary}, with the threshold {run.metrics['threshold']:.4g}. {method}"
        summary = f"Trained {run.model} from {self.base} on {run.settings['faces_trained']:,} faces, in run {run.id}."
        if (held_out := run.settings["held_out"]) is None:
            return f"{summary} None could be held out, which takes two separate captures of each class."
        if held_out == DEV_SPLIT:
            return f"{summary} The {run.settings['faces_held_out']:,} faces of the dev split were held out."
        return f"{summary} Whole {held_out} were held out in turn, so no face is judged by a fit that saw it."

    @property
    def notes(self) -> list[str]:
        """Warnings about unused faces, leakage and fallback crops."""
        notes = []
        if count := self._details.get("dropped_count"):
            notes.append(f"{count:,} faces were not used, because a class was too large. The rest are spread evenly.")
        if count := self._details.get("leaked_count"):
            notes.append(
                f"The old model was fitted on {count} of these captures, which flatters the error."
                if self.run.kind == "calibrate"
                else f"{self.base} was fitted on {count:,} of the held-out faces, which flatters both models."
            )
        return notes + self._details.get("notes", [])

    @property
    def conclusion(self) -> str:
        """Whether the new model is better than its base."""
        model, base, test, metrics = self.run.model, self.base, self._test, self.run.metrics
        if not self._details:
            return ""
        if test is None:
            return f"Whether {model} is better than {base} is unknown; evaluate both on other captures."
        if not (metrics["hter_before"] or metrics["hter"]):
            return f"{model} is no better than {base} on these faces, where neither makes an error."
        counts = f"It mends {test.only_first:,} of {base}'s errors and adds {test.only_second:,}"
        if not self.is_better:
            return f"{model} is no better than {base}. {counts}, so keep using {base}."
        significance = "which is more than chance" if test.significant else "which could still be chance"
        accepts_more = _get_far(metrics["estimates"]) > _get_far(metrics["estimates_before"])
        warning = " But it accepts more attacks." if accepts_more else ""
        return f"{model} errs less than {base}. {counts}, {significance} (p = {test.p_value:.2g}).{warning}"

    @property
    def messages(self) -> list[str]:
        """The report as lines of plain text."""
        rate_lines = [
            f"{title}: {format_rate(before)} before" + ("." if after is None else f", {format_rate(after)} after.")
            for title, before, after in self.rows
        ]
        return list(filter(None, [self.heading, *rate_lines, *self.notes, self.conclusion]))

    @property
    def title(self) -> str:
        return f"Run {self.run.id} ({self.run.kind}) made {self.run.model} from {self.base}."

    @property
    def _details(self) -> dict[str, Any]:
        return self.run.metrics.get("calibration", {})

    @property
    def _test(self) -> PairedTest | None:
        return PairedTest(**fields) if (fields := self._details.get("test")) else None


def _get_far(estimates: dict[str, Any]) -> float:
    return estimates["far"]["value"] if estimates.get("far") else 0
