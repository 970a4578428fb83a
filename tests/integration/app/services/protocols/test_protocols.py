"""The protocols on look-alikes of FLIP's lists and TTA-FAS's arrays, with the tiny backbone."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.protocols.formats import REPORT_FORMATTERS
from spooflens.app.services.protocols.runner import ProtocolPlanner, run_protocol
from spooflens.app.services.protocols.tables import ProtocolCell, build_protocol_report, load_protocol_report
from spooflens.core.training import loop
from spooflens.core.utils.errors import CanceledError, SpooflensError
from spooflens.core.utils.progress import null_progress
from spooflens.data_catalog.protocols.definition import read_protocol
from spooflens.data_catalog.runs.records import find_run, list_runs, read_predictions
from spooflens.data_catalog.storage.workspace import Workspace

FLIP_NAMES = {
    "oulu": ("1_1_0{}_1_frame0", "1_1_0{}_2_frame0"),
    "casia": ("{}_1_frame0", "{}_3_frame0"),
    "replay": ("real_client00{}_session01_a_frame0", "hand_attack_print_client00{}_session01_a_frame0"),
    "msu": ("real_client00{}_android_SD_scene01_frame0", "attack_client00{}_android_SD_ipad_video_scene01_frame0"),
    "cefa": ("1_00{}_1_1_1_00", "1_00{}_3_1_2_00"),
    "wmca": ("31.01.18_00{}_01_035_0_00_00", "31.01.18_00{}_01_035_3_01_00"),
    "surf": ("Val_0000_00000{}-color", "Val_0001_00000{}-color"),
    "celeb": ("{}_live_000001", "{}_spoof_000002"),
}


def generate_images(random, count, live):
    return random.integers(*((128, 256) if live else (0, 128)), size=(count, 32, 32, 3), dtype=np.uint8)


def write_flip(root, random):
    """Each set has three subjects, of whom two are in its target list, with a second frame where FLIP has one."""
    (root / "txt").mkdir(parents=True)
    for name, patterns in FLIP_NAMES.items():
        for word, pattern in zip(("real", "fake"), patterns, strict=True):
            lines = [f"{name}/train/{word}/{pattern.format(subject)}.png" for subject in (1, 2, 3)]
            for line in dict.fromkeys(lines + [line.replace("frame0", "frame1") for line in lines[1:]]):
                (root / "frame" / line).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(generate_images(random, 1, word == "real")[0]).save(root / "frame" / line)
            (root / "txt" / f"{name}_{word}_train.txt").write_text("\n".join(lines))
            (root / "txt" / f"{name}_{word}_test.txt").write_text("\n".join(lines[1:]))


def write_arrays(root, random):
    root.mkdir()
    counts = {"images_live": 3, "print_images": 2, "replay_images": 1}
    for names, files in (("Oulu casia MSU replay", counts), ("3DMAD HKBUv1+", {"images_live": 3, "images_spoof": 4})):
        for name in names.split():
            for kind, count in files.items():
                np.save(root / f"{name}_{kind}.npy", generate_images(random, count, "live" in kind))


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("look-alikes"), np.random.default_rng(0)
    workspace = Workspace(root / "workspace")
    for name, write in {"flip": write_flip, "arrays": write_arrays}.items():
        write(root / name, random)
        import_dataset(workspace, root / name, name, margin=1.0)
    return workspace


@pytest.fixture
def protocol_workspace(template, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "PREPARATION_FACE_COUNT", 4)
    return Workspace(shutil.copytree(template.root, tmp_path / "bench"))


@pytest.fixture
def tiny_settings(tiny_backbone):
    return {"backbone": tiny_backbone, "steps": 3, "batch_size": 4, "queries": 2}


def plan_protocol(workspace, name):
    protocol = read_protocol(name)
    planner = ProtocolPlanner(workspace, protocol, {}, {}, null_progress)
    steps = [planner.plan_stage(task, protocol.rows[0]) for task in protocol.tasks]
    return {task.name: (plan.faces, targets) for task, _, plan, targets in steps}


def test_cfpl_protocols_use_source_and_target_lists(template):
    faces, targets = plan_protocol(template, "cfpl-1-celeba")["OCI→M"]
    assert faces["domain"].value_counts().to_dict() == {"oulu": 6, "casia": 6, "replay": 6, "celeb": 6}
    assert not faces["path"].str.contains("frame1").any()
    assert targets["OCI→M"].samples.groupby(["domain", "video"]).size()["msu"].tolist() == [2, 2, 2, 2]
    assert targets["OCI→M"].video_score == "mean"
    faces, targets = plan_protocol(template, "cfpl-2")["SW→C"]
    assert set(faces["domain"]) == {"surf", "wmca"}
    assert targets["SW→C"].samples["domain"].tolist() == ["cefa"] * 4 and targets["SW→C"].samples["video"].isna().all()


def test_leaving_an_attack_out_follows_the_papers_table(template):
    def get_domains_and_attacks(samples):
        return set(samples["domain"]), set(samples["attack"].dropna())

    omi, cdh = {"Oulu", "MSU", "replay"}, {"casia", "3DMAD", "HKBUv1+"}
    tasks = plan_protocol(template, "tta-fas-attacks")
    assert {
        name: (get_domains_and_attacks(faces), get_domains_and_attacks(targets[name].samples))
        for name, (faces, targets) in tasks.items()
    } == {
        "i": ((omi, {"print"}), (cdh, {"replay", "mask"})),
        "ii": ((omi, {"replay"}), (cdh, {"print", "mask"})),
        "iii": ((cdh, {"mask"}), (omi, {"print", "replay"})),
    }


def test_canceled_protocol_resumes_and_builds_table(protocol_workspace, tiny_settings):
    def stop_at_second_task(stage, done, total):
        if stage.startswith("ICM→O") and stage.endswith("Training"):
            raise CanceledError("cancelled")

    options = {"tasks": ["oci-m", "icm-o"], "changes": tiny_settings}
    with pytest.raises(CanceledError):
        run_protocol(protocol_workspace, "cfpl-1", progress=stop_at_second_task, **options)
    (first,) = list_runs(protocol_workspace, "evaluate")
    report = run_protocol(protocol_workspace, "cfpl-1", **options)
    assert report.cells[0].results[0]["run"] == first.id
    assert [run.status for run in list_runs(protocol_workspace, "train")] == ["finished", "cancelled", "finished"]

    ours, quoted = csv.DictReader(io.StringIO(REPORT_FORMATTERS["csv"](report)))
    second = list_runs(protocol_workspace, "evaluate")[0]
    assert ours["OCI→M HTER"] == f"{100 * first.metrics['hter']:.2f}"
    assert ours["average AUC"] == f"{50 * (first.metrics['auc'] + second.metrics['auc']):.2f}"
    assert (quoted["method"], quoted["OCI→M HTER"], quoted["OCI→M HTER at test EER"]) == ("CFPL (quoted)", "", "3.09")
    assert report.counts.rows[1] == ["OCI→M", "target", "flip", "2", "2", "0", "", ""]
    assert not any("training data" in note for note in report.notes)
    assert " of 2; " in report.intervals.rows[0][3] and report.intervals.rows[0][2] == str(first.id)
    assert "In all columns they are per video, with the mean of its frames." in report.notes
    assert REPORT_FORMATTERS["markdown"](
        load_protocol_report(find_run(protocol_workspace, report.run))
    ) == REPORT_FORMATTERS["markdown"](report)
    held_out = read_predictions(protocol_workspace, list_runs(protocol_workspace, "train")[-1].id)
    assert len(held_out) and "msu" not in set(held_out["domain"])

    run_protocol(
        protocol_workspace, "cfpl-qformers", rows=["cfpl"], changes=tiny_settings
    )  # the same model on the same target
    assert len(list_runs(protocol_workspace, "evaluate")) == 2
    run_protocol(protocol_workspace, "cfpl-qformers", rows=["cfpl"], changes=tiny_settings, again=True)
    assert (len(list_runs(protocol_workspace, "train")), len(list_runs(protocol_workspace, "evaluate"))) == (4, 3)


def test_each_stream_starts_from_the_one_source_model(protocol_workspace, tiny_settings):
    options = {"tasks": ["omi"], "rows": ["3a-tta"], "repeats": 2, "changes": tiny_settings | {"arch": "clip-v"}}
    report = run_protocol(protocol_workspace, "tta-fas-unseen", **options)
    (training,), streams = list_runs(protocol_workspace, "train"), list_runs(protocol_workspace, "adapt")
    assert [cell.column for cell in report.cells] == ["OMI→C", "OMI→D", "OMI→H"]
    assert sorted(run.settings["seed"] for run in streams) == [0, 0, 0, 1, 1, 1]
    assert {run.model_hash for run in streams} == {training.model_hash}
    assert report.counts.rows[1] == ["OMI", "target", "arrays", "9", "11", "0", "419", "595"]
    seconds = sum(result["seconds"] for cell in report.cells for result in cell.results) / 2
    assert float(report.tables[0].rows[0][-1]) == pytest.approx(seconds, abs=0.006)
    assert report.tables[0].rows[1][-3:] == ["20.36", "88.30", "7.12"]

    run_protocol(protocol_workspace, "tta-fas-ablation", rows=["m0"], repeats=1, models={"omi": training.model})
    assert (
        len(list_runs(protocol_workspace, "train")) == 1
        and list_runs(protocol_workspace, "adapt")[0].model_hash == training.model_hash
    )


def test_protocol_is_validated_before_any_run(workspace, protocol_workspace):
    with pytest.raises(SpooflensError, match=r"missing datasets: WMCA \(W\), CASIA-SURF CeFA \(CeFA\), CASIA-SURF"):
        run_protocol(workspace, "cfpl-2")
    with pytest.raises(SpooflensError, match="at least two datasets"):
        run_protocol(protocol_workspace, "leave-one-out", data=["flip"])
    with pytest.raises(SpooflensError, match="unknown setting 'stepz'"):
        run_protocol(protocol_workspace, "cfpl-2", changes={"stepz": 3})
    assert not list_runs(protocol_workspace, "protocol")


def test_names_are_escaped_in_every_format():
    names = ["=a|b", "<i>50%_\\x"]
    cells = [ProtocolCell("CFPL", name, [{"hter": 0.5, "notes": []}]) for name in names]
    report = build_protocol_report(1, read_protocol("leave-one-out").with_leave_one_out_tasks(names), cells, [], [])
    assert r"| =a\|b HTER" in REPORT_FORMATTERS["markdown"](report) and "<i>" not in REPORT_FORMATTERS["markdown"](
        report
    )
    assert r"50\%\_\textbackslash{}x HTER" in REPORT_FORMATTERS["latex"](report)
    assert REPORT_FORMATTERS["csv"](report).startswith("method,'=a|b HTER")


def test_two_processes_match_one_process(protocol_workspace, tiny_settings, tmp_path, monkeypatch):
    """Mining and style mixing act within a process's share of the batch, so they are off. The shares are unequal."""
    monkeypatch.setenv("SPOOFLENS_DEVICE", "cpu")
    changes = tiny_settings | {"batch_size": 5, "tune": "all", "margin": 1, "mixed_precision": False}
    changes |= {"matching": "off", "style_mixing": False}
    pair = Workspace(shutil.copytree(protocol_workspace.root, tmp_path / "pair"))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "spooflens"]
    arguments = ["protocol", "leave-one-out", "--data=flip,arrays", "--task=arrays", "--format=json"]
    arguments += [f"--set={name}={value}" for name, value in changes.items()]
    printed = subprocess.check_output(
        [*torchrun, *arguments], env=os.environ | {"SPOOFLENS_HOME": str(pair.root)}, cwd=tmp_path
    )
    alone = run_protocol(
        protocol_workspace, "leave-one-out", data=["flip", "arrays"], tasks=["arrays"], changes=changes
    )

    assert json.loads(printed)["run"] == alone.run
    assert [run.kind for run in list_runs(pair)] == [run.kind for run in list_runs(protocol_workspace)]
    assert list_runs(pair, "train")[0].settings["processes"] == 2
    assert {run.settings["engine"] for run in list_runs(pair) if run.kind in ("train", "evaluate")} == {"fp32"}
    for sql in (
        "SELECT value FROM training_steps ORDER BY step, name",
        "SELECT p_live FROM predictions ORDER BY run, position",
    ):
        np.testing.assert_allclose(
            pair.fetch_dataframe(sql), protocol_workspace.fetch_dataframe(sql), atol=1e-4, equal_nan=False
        )
