import shutil

import pytest
from PIL import Image

from spooflens import Scorer
from spooflens.app.presentation.calibration_report import CalibrationReport
from spooflens.app.services.calibration.calibrate import calibrate
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.models import list_model_names


def list_capture_files(face_directory, count=2):
    return {label: sorted((face_directory / label / "hopper").iterdir())[:count] for label in ("live", "spoof")}


def test_calibrate_fixes_model_that_rejects_all_faces(trained_workspace, face_directory, tmp_path):
    strict = open_model(trained_workspace, "tiny").model
    best = max(result.p_live for result in Scorer("tiny", trained_workspace).score(face_directory / "live" / "hopper"))
    store_model(trained_workspace, TrainedModel(strict.network, (1 + best) / 2), "strict")
    files = list_capture_files(face_directory, 3)
    Image.new("RGB", (80, 80)).save(blank := tmp_path / "blank.png")
    result = calibrate(trained_workspace, "door", live=[*files["live"], blank], spoof=files["spoof"], model="strict")
    assert (result.live, result.spoof, result.skipped) == (3, 3, [(str(blank), "no face")])
    assert (result.before.bpcer, result.after.hter) == (1, 0)
    for label in files:
        results = Scorer("door", trained_workspace).score(face_directory / label / "hopper")
        assert {result.verdict for result in results} == {label}


def test_single_capture_per_class_has_no_cross_validated_rates(trained_workspace, face_directory):
    result = calibrate(trained_workspace, "door", **list_capture_files(face_directory, 1), model="tiny")
    assert result.after is None and "unknown" in CalibrationReport(find_run(trained_workspace, result.run)).conclusion


def test_calibrate_accepts_dataset(trained_workspace):
    result = calibrate(trained_workspace, "door", data=["faces"], model="tiny")
    assert (result.live, result.spoof) == (12, 12)


def test_swapped_labels_are_rejected_unless_trusted(trained_workspace, face_directory):
    live, spoof = list_capture_files(face_directory).values()
    with pytest.raises(SpooflensError, match="look swapped"):
        calibrate(trained_workspace, "door", live=spoof, spoof=live, model="tiny")
    assert "door" not in list_model_names(trained_workspace)
    assert calibrate(trained_workspace, "door", live=spoof, spoof=live, model="tiny", trust_labels=True).before.auc == 0


def test_max_apcer_only_raises_threshold(trained_workspace, face_directory):
    files, threshold = list_capture_files(face_directory, 4), open_model(trained_workspace, "tiny").model.threshold
    assert calibrate(trained_workspace, "lax", **files, model="tiny", max_apcer=0.5).threshold == threshold
    files["spoof"].append(files["live"].pop())  # an attack that is indistinguishable from live
    result = calibrate(trained_workspace, "strict", **files, model="tiny", max_apcer=0)
    assert result.threshold > threshold and result.after.far == 1 / 5
    results = Scorer("strict", trained_workspace).score_many(files["spoof"])
    assert {result.verdict for (result,) in results} == {"spoof"}


def test_calibrate_reports_invalid_arguments(trained_workspace, face_directory, tmp_path):
    live, spoof = list_capture_files(face_directory, 1).values()
    (tmp_path / "empty").mkdir()
    for error, message, request in [
        (UsageError, "both live and spoof", {"live": live}),
        (UsageError, "or else a dataset", {"live": live, "data": ["faces"]}),
        (UsageError, "fraction", {"live": live, "spoof": spoof, "max_apcer": 5}),
        (SpooflensError, "no such file or directory", {"live": live, "spoof": [tmp_path / "gone"]}),
        (SpooflensError, "no spoof capture", {"live": live, "spoof": [tmp_path / "empty"]}),
        (SpooflensError, "same image", {"live": live, "spoof": [shutil.copy(live[0], tmp_path)]}),
    ]:
        with pytest.raises(error, match=message):
            calibrate(trained_workspace, "door", model="tiny", **request)
    with pytest.raises(SpooflensError, match="exists"):
        calibrate(trained_workspace, "tiny", live=live, spoof=spoof, model="tiny")
