"""The stored before/after tables of earlier runs."""

from spooflens.app.presentation.calibration_report import CalibrationReport
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.calibration.runs import list_calibration_runs
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel

MAX_RUNS = 10


def build_run_history(context: UiContext, kind: str) -> None:
    """List the latest runs of this kind, which is `improve` or `calibrate`."""

    def render_history() -> str:
        reports = list(map(CalibrationReport, list_calibration_runs(context.workspace, kind, MAX_RUNS)))
        return render_template("tabs/train/history", reports=reports) if reports else ""

    context.on_open(render_history, [], [create_html_panel(elem_id=f"train-{kind}-history")])
