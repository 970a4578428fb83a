import pytest
from typer.testing import CliRunner

from spooflens import Scorer, improve
from spooflens.app.cli.main import cli
from spooflens.app.presentation.calibration_report import CalibrationReport
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.evaluation.thresholds import set_threshold
from spooflens.app.services.models.files import list_models
from spooflens.core.calibration import anchor_samples
from spooflens.data_catalog.runs.records import find_run


@pytest.fixture(autouse=True)
def few_anchors(monkeypatch):
    monkeypatch.setattr(anchor_samples, "DATASET_ANCHOR_FACE_COUNT", 2)
    monkeypatch.setattr(anchor_samples, "GENERIC_ANCHOR_COUNT", 4)


def test_improve_reports_improvement_only_when_errors_drop(trained_workspace, face_directory):
    workspace = trained_workspace
    best = max(result.p_live for result in Scorer("tiny", workspace).score(face_directory / "live"))
    set_threshold(workspace, "strict", model="tiny", at=(1 + best) / 2)
    result = improve(workspace, ["faces"], "mended", "strict", hold_out="clips")  # `tiny` overfits its subjects
    assert (result.held_out, result.faces_trained, result.faces_held_out) == ("clips", 24, 24)
    report = CalibrationReport(find_run(workspace, result.run))
    assert result.change.before.rates.bpcer == 1 and "mended errs less than strict" in report.conclusion
    assert "fitted on 24 of the held-out faces" in report.notes[0]
    measured = evaluate(workspace, ["faces"], "mended")
    assert (measured.summary.rates.hter, measured.own_training_data) == (0, True)
    assert list_models(workspace)[-1].origin == "trained on faces; went on from strict with faces"

    arguments = "train --data faces --name again --from mended --set hold_out=clips"
    printed = CliRunner().invoke(cli, arguments, env={"SPOOFLENS_HOME": str(workspace.root)}).stdout
    assert "Live faces rejected: 0.0% (0 of 12;" in printed and "again is no better than mended" in printed
