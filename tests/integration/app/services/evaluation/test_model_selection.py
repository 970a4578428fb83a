"""Splitting a dataset, choosing a threshold, comparing models and gating one."""

import json
import shutil
from collections import Counter

import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

import spooflens
from spooflens.app.cli.main import cli
from spooflens.app.services.evaluation import compare_models
from spooflens.app.services.evaluation.comparison_report import find_disagreements, parse_stored_comparison
from spooflens.app.services.evaluation.split_dataset import count_current_splits
from spooflens.app.services.evaluation.thresholds import save_run_threshold
from spooflens.app.services.results.run_metrics import check_run_release
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.runs.records import find_run, read_predictions


def invoke_cli(workspace, line):
    return CliRunner().invoke(cli, line.split(), env={"SPOOFLENS_HOME": str(workspace.root)})


def read_splits(workspace):
    return {row["path"]: (row["subject"], row["split"]) for row in workspace.fetch_rows("FROM samples")}


def test_split_is_subject_disjoint_persistent_and_undoable(trained_workspace, face_directory):
    with pytest.raises(SpooflensError, match="3 parts need 3 subjects"):
        spooflens.split_dataset(trained_workspace, "faces")
    output = json.loads(invoke_cli(trained_workspace, "split faces --dev 0 --test 0.5 --format json").stdout)
    assert [(part["name"], part["subjects"], part["live"]) for part in output["parts"]] == [
        ("train", 1, 6),
        ("test", 1, 6),
    ]
    assigned = read_splits(trained_workspace)
    spooflens.import_dataset(trained_workspace, face_directory, "faces")
    assert read_splits(trained_workspace) == assigned and len(set(assigned.values())) == 2
    spooflens.undo_edit(trained_workspace, "faces")
    assert [part.name for part in count_current_splits(trained_workspace, "faces")] == [None]


def test_near_duplicates_stay_in_one_split(trained_workspace):
    spooflens.split_dataset(trained_workspace, "faces", "clip", dev=0, test=0.5)
    result = spooflens.evaluate(trained_workspace, ["faces"], "tiny", split="all")
    rows, parts = read_predictions(trained_workspace, result.run), read_splits(trained_workspace)
    assert (
        len(set(zip(rows["scene"], (parts[path][1] for path in rows["path"]), strict=True))) == rows["scene"].nunique()
    )
    assert result.summary.estimates["bpcer"].independent < 6


@pytest.fixture
def unseen_data_workspace(trained_workspace, face_directory, tmp_path):
    """A workspace with the dataset `new`, which has a dev and a test split and no training file of `tiny`."""
    for file in face_directory.glob("*/*/[0-2].jpg"):
        label, subject, name = file.parts[-3:]
        (copy := tmp_path / "new" / label / f"other-{subject}" / name).parent.mkdir(parents=True, exist_ok=True)
        ImageOps.mirror(Image.open(file)).save(copy, quality=92)
    spooflens.import_dataset(trained_workspace, tmp_path / "new", "new")
    spooflens.split_dataset(trained_workspace, "new", dev=0.5, test=0.5)
    shutil.rmtree(tmp_path / "new")
    return trained_workspace


def test_threshold_is_selected_on_dev_and_evaluated_on_test(unseen_data_workspace):
    result = spooflens.set_threshold(unseen_data_workspace, "strict", model="tiny", data=["new"], max_bpcer=0.34)
    assert result.selection_summary.estimates["bpcer"].count <= 1 and not result.target_check.met
    reevaluation = spooflens.evaluate(unseen_data_workspace, ["new"], "strict")
    assert reevaluation.summary == result.test_evaluation.summary and reevaluation.summary.threshold == result.threshold
    assert reevaluation.gate("apcer<=1").passed and not reevaluation.gate("apcer<=0.05").passed
    assert not spooflens.evaluate(unseen_data_workspace, ["new"], "strict", split="dev").gate("apcer<=1").passed

    save_run_threshold(unseen_data_workspace, reevaluation.run, 0.25, "slid")
    slider_evaluation = spooflens.evaluate(unseen_data_workspace, ["new"], "slid")
    assert (slider_evaluation.summary.threshold, slider_evaluation.fitted_on) == (0.25, 6) and not check_run_release(
        unseen_data_workspace, slider_evaluation.run, "far<=1"
    ).passed
    assert read_predictions(unseen_data_workspace, slider_evaluation.run)["p_live"].equals(
        read_predictions(unseen_data_workspace, reevaluation.run)["p_live"]
    )
    for invalid_options in ({"at": 1.0}, {"at": 0.5, "data": ["new"]}, {"data": ["new"], "max_apcer": 5}, {}):
        with pytest.raises(UsageError):
            spooflens.set_threshold(unseen_data_workspace, "never", model="tiny", **invalid_options)


def test_compare_reads_each_crop_once_and_matches_evaluate(trained_workspace, monkeypatch, tmp_path):
    workspace, reads, read = trained_workspace, Counter(), compare_models.read_crop
    spooflens.set_threshold(workspace, "<b>shut", model="tiny", at=1 - 1e-15)
    monkeypatch.setattr(compare_models, "read_crop", lambda file: reads.update([file]) or read(file))
    result = spooflens.compare(workspace, ["<b>shut", "tiny"], ["faces"])
    assert list(reads.values()) == [1] * 24
    standalone = spooflens.evaluate(workspace, ["faces"], "tiny").as_dict()
    assert {name: result.results[1][name] for name in standalone} == standalone
    (difference,) = parse_stored_comparison(find_run(workspace, result.run)).differences
    live, spoof = (
        12 - standalone["estimates"]["bpcer"]["count"],
        standalone["estimates"]["far"]["count"],
    )  # that `tiny` accepts
    assert (difference.better, difference.only_worse_wrong, difference.only_better_wrong) == ("tiny", live, spoof)
    assert not difference.significant  # the twelve are near-duplicates of two portraits
    total, files = find_disagreements(workspace, result, 5)
    assert (total, len(files), files[0]["verdict"]) == (live + spoof, 5, {"<b>shut": "spoof", "tiny": "live"})

    output = invoke_cli(workspace, f"compare --models <b>shut,tiny --data faces --out {tmp_path}/out.html").stdout
    assert "tiny (own training data)" in output and "100.0% (12 of 12;" in output and "could be chance" in output
    html = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;shut" in html and "<b>shut" not in html and "<img" not in html


@pytest.mark.parametrize(("count", "code"), [(71, 1), (72, 0)])
def test_release_check_sets_exit_code(workspace, tmp_path, count, code):
    (tmp_path / "scores.csv").write_text("label,p_live\n" + "live,0.9\nspoof,0.1\n" * count)
    result = invoke_cli(
        workspace, f"evaluate --scores {tmp_path}/scores.csv --require apcer<=0.05,bpcer<=0.1 --format json"
    )
    assert result.exit_code == code
    assert [check["more_captures"] for check in json.loads(result.stdout)["gate"]["checks"]] == [code, 0]
