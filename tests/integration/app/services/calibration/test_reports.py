import json
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.presentation.calibration_report import CalibrationReport
from spooflens.app.presentation.changes import render_run_change
from spooflens.app.services.calibration.calibrate import calibrate
from spooflens.app.services.calibration.runs import find_calibration_run
from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.training.improve import improve
from spooflens.core.calibration import anchor_samples
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.models import rename_model


@pytest.mark.parametrize("fit", [calibrate, improve])
def test_before_after_table_is_stored_without_subject_names(trained_workspace, monkeypatch, fit):
    monkeypatch.setattr(anchor_samples, "DATASET_ANCHOR_FACE_COUNT", 2)
    monkeypatch.setattr(anchor_samples, "GENERIC_ANCHOR_COUNT", 4)
    result = fit(trained_workspace, name="door", data=["faces"], model="tiny")
    messages = CalibrationReport(find_run(trained_workspace, result.run)).messages
    rename_model(trained_workspace, "door", "lobby")
    remove_dataset(trained_workspace, "faces")

    printed = CliRunner().invoke(cli, ["models", "show", "lobby"], env={"SPOOFLENS_HOME": str(trained_workspace.root)})
    assert set(messages) <= set(printed.stdout.splitlines())
    run = find_calibration_run(trained_workspace, "lobby")
    assert "hopper" not in json.dumps([run.metrics, run.settings])
    assert find_calibration_run(trained_workspace, "tiny") is None

    legacy_run = replace(run, metrics={key: value for key, value in run.metrics.items() if key != "calibration"})
    assert "Before: tiny" in render_run_change(legacy_run)
