"""The before/after table of an `improve` or `calibrate` run, for the UI and for a report."""

from collections.abc import Sequence

from spooflens.app.presentation.calibration_report import CalibrationReport
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.calibration.runs import has_before_after_rates
from spooflens.data_catalog.runs.records import Run


def render_run_change(run: Run, extra_notes: Sequence[str] = ()) -> str:
    """Return the run's table as HTML, or an empty string if it has none.

    Args:
        run: A run of any kind.
        extra_notes: Messages to show below the notes.
    """
    if not has_before_after_rates(run):
        return ""
    return render_template("change", report=CalibrationReport(run), extra_notes=list(extra_notes))
