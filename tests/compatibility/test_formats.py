"""Workspaces and model files that earlier versions wrote open without loss."""

import json
import tarfile
from pathlib import Path

import pytest

import spooflens
from spooflens.app.services.datasets.browse import get_sample_page
from spooflens.app.services.results.run_metrics import load_run_series
from spooflens.app.services.streams.replay import load_step_snapshot
from spooflens.core.checkpoints import metadata
from spooflens.data_catalog.datasets.contents import SampleFilter
from spooflens.data_catalog.runs.records import list_runs, read_predictions
from spooflens.data_catalog.storage import workspace as workspaces

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def archived_workspace(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return spooflens.Workspace(tmp_path / "workspace"), json.loads((tmp_path / "expected.json").read_text())


def test_current_formats_have_an_archive():
    assert f"workspace-{workspaces.FORMAT}-model-{metadata.FORMAT_VERSION}.tar.xz" in [
        archive.name for archive in ARCHIVES
    ]


def test_archived_rows_crops_and_maps_are_intact(archived_workspace):
    workspace, expected = archived_workspace
    for view, rows in expected["views"].items():
        assert rows, view
        columns = ", ".join(f'"{name}"' for name in rows[0])
        found = workspace.fetch_rows(f"SELECT {columns} FROM {view}")
        assert sorted(json.dumps(row, default=str) for row in found) == sorted(map(json.dumps, rows)), view
    assert [face.file.exists() for face in get_sample_page(workspace, "portraits", SampleFilter()).faces] == [True] * 4
    step = load_step_snapshot(workspace, list_runs(workspace, "adapt")[0].id, 2)
    assert (len(step.batch), step.maps.shape) == (2, (2, 2, 7, 7))


def test_results_match_stored_metrics(archived_workspace):
    runs = {
        run.id: run.metrics["hter"]
        for run in list_runs(archived_workspace[0])
        if run.unit and run.metrics.get("hter") is not None
    }
    shown = {
        one.run: one.estimates["hter"].value
        for one in load_run_series(archived_workspace[0], list(runs))
        if not one.is_unadapted
    }
    assert runs and shown == pytest.approx(runs)


def test_archived_models_reproduce_their_scores(archived_workspace, monkeypatch):
    monkeypatch.setenv("SPOOFLENS_ENGINE", "fp32")
    workspace, expected = archived_workspace
    for model, run in expected["evaluations"].items():
        stored_predictions = read_predictions(workspace, run)
        new_predictions = read_predictions(workspace, spooflens.evaluate(workspace, ["portraits"], model).run)
        assert stored_predictions["p_live"].std() > 1e-3
        assert new_predictions["p_live"].tolist() == pytest.approx(stored_predictions["p_live"].tolist(), abs=1e-4)
        assert new_predictions["threshold"].tolist() == stored_predictions["threshold"].tolist()


def test_a_newer_workspace_is_refused(workspace):
    workspace.execute("UPDATE store.format SET version = version + 1")
    with pytest.raises(spooflens.SpooflensError, match="upgrade spooflens"):
        spooflens.Workspace(workspace.root)
