"""Custom adapters, sweeps and feature extraction through the library."""

import json
import re
import statistics

import pytest
from typer.testing import CliRunner

import spooflens
from spooflens.app.cli.main import cli
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.streams.player_factory import DatasetSourceConfig, start_player
from spooflens.app.services.streams.replay import load_model_at_step
from spooflens.data_catalog.crops.crop_store import read_crop
from spooflens.data_catalog.runs.records import list_runs, read_predictions
from tests.helpers.paths import REPOSITORY_ROOT

MANUAL = REPOSITORY_ROOT / "docs" / "models" / "adaptation.md"


@pytest.fixture
def custom_adapter_file(tmp_path):
    """The example adapter from the manual, as a file."""
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)[1], "utf-8")
    return tmp_path / "mine.py"


def test_documented_adapter_runs_from_library_but_not_from_ui(trained_workspace, custom_adapter_file):
    method = f"{custom_adapter_file}:Recentred"
    result = spooflens.adapt(trained_workspace, ["faces"], "tiny", method, rate=0.5, save="recentred")
    assert result.method == "mine.py:Recentred"
    assert open_model(trained_workspace, "recentred").model.network.config.corrections
    with pytest.raises(spooflens.SpooflensError, match="not built in"):
        load_model_at_step(trained_workspace, result.run)
    custom_adapter_file.write_text("raise SystemExit")
    with pytest.raises(spooflens.SpooflensError, match="unknown method"):
        start_player(trained_workspace, DatasetSourceConfig(["faces"]), "tiny", [method], {})


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("def", ":A", "SyntaxError"),
        ("", ":A", "defines no 'A'"),
        ("", "", "class too"),
        ("A = 1", ":A", "not a subclass"),
        ("", "x.py:A", "no such file"),
    ],
)
def test_invalid_adapter_file_raises_user_error(workspace, tmp_path, text, name, message):
    (tmp_path / "a.py").write_text(text)
    with pytest.raises(spooflens.SpooflensError, match=message):
        spooflens.adapt(workspace, ["faces"], method=f"{tmp_path / 'a.py'}{name}")


def test_sweep_encodes_each_face_once_and_matches_single_run(trained_workspace, monkeypatch):
    engine, encoded = open_model(trained_workspace, "tiny").engine, []
    encode = engine.encode
    monkeypatch.setattr(engine, "encode", lambda crops: encoded.extend(crops) or encode(crops))
    monkeypatch.setenv("SPOOFLENS_HOME", str(trained_workspace.root))
    command_line = "adapt --data faces --model tiny --method guarded,none --seed 0,1 --set gain=0.1,5 --format json"
    results = json.loads(CliRunner().invoke(cli, command_line, catch_exceptions=False).stdout)["results"]
    assert len(encoded) == 24 and len(list_runs(trained_workspace, "adapt")) == 6
    assert [(variant["method"], variant["constants"]) for variant in results] == [
        ("guarded", {"gain": 0.1}),
        ("none", {}),
        ("guarded", {"gain": 5}),
    ]
    rates = [run["adapted"]["hter"] for run in results[0]["runs"]]
    assert results[0]["adapted"]["hter"] == {"mean": statistics.fmean(rates), "deviation": statistics.stdev(rates)}
    single_result = spooflens.adapt(trained_workspace, ["faces"], "tiny", seed=1, gain=0.1)
    swept, single = (
        read_predictions(trained_workspace, run) for run in (results[0]["runs"][1]["run"], single_result.run)
    )
    assert swept["p_live"].tolist() == pytest.approx(single["p_live"].tolist(), abs=1e-4)


def test_embed_aligns_features_with_rows(trained_workspace):
    rows, features = spooflens.embed(trained_workspace, ["faces"], "tiny")
    scored = read_predictions(trained_workspace, spooflens.evaluate(trained_workspace, ["faces"], "tiny").run)
    assert rows["p_live"].tolist() == pytest.approx(scored.set_index("sample")["p_live"][rows["id"]].tolist(), abs=1e-4)
    scorer = open_model(trained_workspace, "tiny").scorer
    _, single_features = scorer.compute_logits_and_features([read_crop(rows["crop_file"][20])])
    assert abs(features - single_features).sum(axis=1).argmin() == 20
