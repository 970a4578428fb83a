"""A stream that never changed its model is not reported as adapted."""

from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.presentation.stream_titles import format_stream_run_title
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.adaptation import adapt
from spooflens.app.services.streams.replay import load_step_snapshot
from spooflens.app.ui.tabs.stream.board import render_stream_status
from spooflens.core.adaptation.adapter import Adapter, Outcome
from spooflens.data_catalog.runs.records import find_run


def test_result_status_and_saved_model_report_no_update(trained_workspace):
    result = adapt(trained_workspace, ["faces"], "tiny", order="live-only", save="same")
    assert result.as_dict()["updated"] is False
    assert "both queues" in result.no_update_reason
    assert format_stream_run_title(find_run(trained_workspace, result.run)).endswith("no update")
    running, ended = (
        render_stream_status(load_step_snapshot(trained_workspace, result.run, step), last_step=2) for step in (1, 2)
    )
    assert "No update yet" in running and "guarded made no update" in ended and "success" not in ended
    assert "Adapted" not in running + ended
    saved, source = (open_model(trained_workspace, name).model_info.provenance for name in ("same", "tiny"))
    assert saved == source


def test_updates_labels_and_shifted_scores_count_as_adaptation(trained_workspace):
    class ShiftsWithoutFlag(Adapter):
        def step(self, batch):
            return Outcome(batch.log_odds - 1)

    for method, label_budget in (("tent", 0), ("none", 1), (ShiftsWithoutFlag, 0)):
        result = adapt(trained_workspace, ["faces"], "tiny", method, ask=label_budget)
        assert (result.updated, result.no_update_reason) == (True, None)
        status = render_stream_status(load_step_snapshot(trained_workspace, result.run, 3), last_step=3)
        assert "Adapted" in status and "no update" not in status


def test_cli_reports_no_update(trained_workspace, monkeypatch):
    monkeypatch.setenv("SPOOFLENS_HOME", str(trained_workspace.root))

    def run_adapt(options):
        command = f"adapt --data faces --model tiny --order live-only {options}"
        return CliRunner().invoke(cli, command, catch_exceptions=False).stdout

    single = run_adapt("--save same")
    assert "guarded made no update" in single and "same gives the same scores as tiny" in single
    assert "guarded (no update in 2 of 2)" in run_adapt("--seed 0,1")
