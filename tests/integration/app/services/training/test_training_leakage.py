"""Calibrated and adapted models record the digests of the images that they were fitted on."""

import pytest

from spooflens.app.presentation.calibration_report import CalibrationReport
from spooflens.app.services.calibration.calibrate import calibrate
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.models.files import add_model, copy_model
from spooflens.app.services.models.leakage import find_exact_leakage
from spooflens.app.services.models.model_store import open_model, store_model
from spooflens.app.services.streams.adaptation import adapt
from spooflens.core.models.trained_model import TrainedModel
from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.runs.records import find_run


@pytest.fixture
def workspace(trained_workspace):
    """The trained workspace, with a model `fresh` that has no training digests."""
    tiny = open_model(trained_workspace, "tiny").model
    store_model(trained_workspace, TrainedModel(tiny.network, tiny.threshold), "fresh")
    return trained_workspace


def count_leaked_files(workspace, model):
    loaded, datasets = open_model(workspace, model), find_datasets(workspace, ["faces"])
    return find_exact_leakage(
        loaded.model_info.provenance, load_samples(workspace, datasets, loaded.crop_spec), datasets
    ).files.sum()


def test_calibration_digests_accumulate_in_model_file(workspace, face_directory, tmp_path):
    def get_file_pair(index):
        return {label: face_directory / label / "hopper" / f"{index}.jpg" for label in ("live", "spoof")}

    assert not evaluate(workspace, ["faces"], "fresh").own_training_data
    assert calibrate(workspace, "once", **get_file_pair(0), model="fresh").leaked_count == 0
    assert evaluate(workspace, ["faces"], "once").own_training_data
    calibrate(workspace, "twice", **get_file_pair(1), model="once")
    add_model(workspace, copy_model(workspace, "twice", tmp_path), "copy")
    assert [count_leaked_files(workspace, model) for model in ("fresh", "once", "copy")] == [0, 2, 4]
    result = calibrate(workspace, "all", data=["faces"], model="copy")
    assert "fitted on 4 of these captures" in CalibrationReport(find_run(workspace, result.run)).notes[0]
    assert count_leaked_files(workspace, "all") == 24


@pytest.mark.parametrize(("method", "expected_count"), [("tent", 8), ("none", 0)])
def test_adapted_model_records_stream_digests(workspace, method, expected_count):
    samples = load_samples(workspace, find_datasets(workspace, ["faces"]), open_model(workspace, "fresh").crop_spec)
    adapt(workspace, ["faces"], "fresh", method, samples=samples[::3], save="adapted")
    assert count_leaked_files(workspace, "adapted") == expected_count
