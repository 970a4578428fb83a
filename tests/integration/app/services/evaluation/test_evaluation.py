import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from spooflens.app.cli.main import cli
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.evaluation.result import evaluate_scores, save_scores
from spooflens.app.services.evaluation.sample_selection import MISSING_FILES_NOTE
from spooflens.core.utils.errors import SpooflensError

TEST_SCORES = {
    "live,": (0.95, 0.9, 0.8, 0.7, 0.5, 0.3),
    "spoof,print": (0.55, 0.2, 0.1, 0.05),
    "spoof,replay": (0.6, 0.4, 0.35, 0.15),
    "spoof,mask": (0.85, 0.5),
}
DEV_SCORES = {"live,": (0.9, 0.65, 0.36), "spoof,print": (0.2, 0.1), "spoof,replay": (0.4,)}


def write_score_file(path, scores, header="label,attack,p_live"):
    path.write_text("\n".join([header, *(f"{start},{score}" for start, values in scores.items() for score in values)]))
    return path


def test_score_file_is_evaluated_without_torch(tmp_path):
    file = write_score_file(tmp_path / "test.csv", TEST_SCORES)
    program = "import sys; sys.modules['torch'] = None; from spooflens.app.cli.main import main; main()"
    arguments = [sys.executable, "-c", program, "evaluate", "--scores", file, "--format", "json"]
    fields = json.loads(subprocess.check_output(arguments, env=os.environ | {"SPOOFLENS_HOME": str(tmp_path / "home")}))
    expected = {"run": 1, "samples": 16, "no_face": 0, "threshold": 0.5, "hter": 17 / 60, "apcer": 1, "bpcer": 1 / 6}
    expected |= {"acer": 7 / 12, "auc": 97 / 120, "eer": 19 / 60, "tpr_at_fpr_1": 1 / 3, "hter_all": 17 / 60}
    expected |= {"hter_test_threshold": 19 / 60, "hter_at_half": 17 / 60}
    assert {name: fields[name] for name in expected} == pytest.approx(expected)


def test_threshold_is_computed_from_dev_scores(workspace, tmp_path):
    test, dev = write_score_file(tmp_path / "test.csv", TEST_SCORES), write_score_file(tmp_path / "dev.csv", DEV_SCORES)
    assert evaluate_scores(workspace, test, dev_file=dev).summary.rates.hter == pytest.approx(1 / 3)
    with pytest.raises(SpooflensError, match="needs live and spoof"):
        evaluate_scores(workspace, test, dev_file=write_score_file(dev, {"live,": (0.9,)}))


def test_bob_csv_round_trip_preserves_videos_and_subjects(workspace, tmp_path):
    videos = {"live,a,1": (0.9, 0.9, 0.3), "spoof,a,4": (0.1, 0.2), "live,b,2": (0.4,), "spoof,b,3": (0.2, "nan")}
    evaluation = evaluate_scores(
        workspace, write_score_file(tmp_path / "frames.csv", videos, "label,subject,video,p_live")
    )
    assert (evaluation.summary.samples, evaluation.summary.no_face, evaluation.summary.rates.hter) == (4, 0, 0.25)
    assert (evaluation.per_frame.samples, evaluation.per_frame.no_face, evaluation.per_frame.rates.bpcer) == (8, 1, 0.5)
    assert evaluation.summary.estimates["hter"].low < 0.25 < 0.7 < evaluation.summary.estimates["hter"].high
    assert evaluation.per_frame.estimates["bpcer"].independent <= 2  # its four frames are of two clips
    save_scores(workspace, evaluation.run, tmp_path / "bob.csv")
    assert evaluate_scores(workspace, tmp_path / "bob.csv", threshold=0.5).as_dict() == evaluation.as_dict()


def test_leakage_is_detected_by_content_and_subject(trained_workspace, face_directory, tmp_path):
    for label in ("live", "spoof"):
        image_path = face_directory / label / "hopper" / "0.jpg"
        for directory, quality in {"train/07": None, "test/hopper": 80, "test/stranger": 70}.items():
            (file := tmp_path / "other" / label / directory / "0.jpg").parent.mkdir(parents=True)
            ImageOps.mirror(Image.open(image_path)).save(file, quality=quality) if quality else shutil.copy(
                image_path, file
            )
    import_dataset(trained_workspace, tmp_path / "other", "other", cropped=True)

    default = evaluate(trained_workspace, ["other"], "tiny")
    assert default.summary.samples == 4 and default.own_training_data
    assert default.notes[0].startswith("2 of 4 samples are new files of subjects")
    assert "only its test split" in default.notes[1]
    assert "own training data: 2 of 6" in evaluate(trained_workspace, ["other"], "tiny", split="all").notes[0]
    with pytest.raises(SpooflensError, match="'other' has no dev split"):
        evaluate(trained_workspace, ["other"], "tiny", split="dev")

    import_dataset(trained_workspace, tmp_path / "other", "faces", replace=True, cropped=True)  # the name is not enough
    shutil.rmtree(tmp_path / "other" / "live" / "train"), shutil.rmtree(tmp_path / "other" / "spoof" / "train")
    for directory in (tmp_path / "other").glob("*/test/hopper"):
        directory.rename(directory.with_name("visitor"))
    import_dataset(trained_workspace, tmp_path / "other", "faces", cropped=True)
    assert evaluate(trained_workspace, ["faces"], "tiny").notes == (MISSING_FILES_NOTE,)


def test_table_output_warns_about_training_data(trained_workspace):
    environment = {"SPOOFLENS_HOME": str(trained_workspace.root)}
    output = CliRunner().invoke(cli, ["evaluate", "--data", "faces", "--model", "tiny"], env=environment).stdout
    assert "own training data: 24 of 24" in output and "95% interval" in output
