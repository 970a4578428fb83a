"""What a model file records of its training data, and what is found through the workspace."""

import base64
import hashlib
import json

import pytest
from PIL import Image, ImageOps
from safetensors.numpy import load_file, save

from spooflens.app.services.calibration.calibrate import calibrate
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.evaluation.sample_selection import MISSING_FILES_NOTE
from spooflens.app.services.evaluation.thresholds import resolve_run_inputs, set_threshold
from spooflens.app.services.models.files import copy_model, store_model_bytes
from spooflens.app.services.training.improve import improve
from spooflens.core.checkpoints.metadata import CHECKSUM_PLACEHOLDER, METADATA_KEY, embed_checksum, read_metadata
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.deletion import delete_dataset
from spooflens.data_catalog.datasets.records import get_dataset
from spooflens.data_catalog.storage.models import delete_model, find_model, rename_model

NAME_DIGESTS = {hashlib.sha256(f"subject//{name}".encode()).digest()[:6] for name in ("collins", "hopper")}


def read_digests(file):
    provenance = read_metadata(file).provenance
    content = b"".join(base64.b64decode(provenance.get(key, "")) for key in ("seen", "training_files"))
    return {content[start : start + 6] for start in range(0, len(content), 6)}


@pytest.fixture
def workspace(trained_workspace):
    """With the model `legacy`: `tiny`, with digests of its files and of its subjects' names under `seen`."""
    file = find_model(trained_workspace, "tiny").file
    metadata = read_metadata(file).model_dump(mode="json") | {"checksum": CHECKSUM_PLACEHOLDER}
    del metadata["provenance"]["training_files"]
    metadata["provenance"]["seen"] = base64.b64encode(b"".join(sorted(read_digests(file) | NAME_DIGESTS))).decode()
    store_model_bytes(
        trained_workspace, "legacy", embed_checksum(save(load_file(file), {METADATA_KEY: json.dumps(metadata)}))
    )
    return trained_workspace


@pytest.fixture
def import_copies(workspace, face_directory, tmp_path):
    """Return a function that imports one transformed JPEG of each label of `hopper` as the dataset `copies`."""

    def import_transformed(transform, subject, **options):
        for label in ("live", "spoof"):
            (file := tmp_path / "copies" / label / subject / "copy.jpg").parent.mkdir(parents=True)
            transform(Image.open(face_directory / label / "hopper" / "0.jpg")).save(file, quality=75)
        import_dataset(workspace, tmp_path / "copies", "copies", **options)

    return import_transformed


def test_new_and_derived_model_files_hold_file_digests_only(workspace, face_directory, tmp_path):
    file_digests = read_digests(find_model(workspace, "tiny").file)
    assert len(file_digests) == 24 and not file_digests & NAME_DIGESTS
    captures = {label: face_directory / label / "hopper" / "0.jpg" for label in ("live", "spoof")}
    set_threshold(workspace, "thresholded", model="legacy", at=0.7)
    calibrate(workspace, "calibrated", **captures, model="legacy")
    improve(workspace, ["faces"], "improved", "legacy")
    for name in ("thresholded", "calibrated", "improved"):
        assert read_digests(find_model(workspace, name).file) == file_digests, name
    assert read_digests(copy_model(workspace, "legacy", tmp_path)) == file_digests


def test_legacy_digests_are_used_after_the_dataset_is_deleted(workspace, face_directory, import_copies):
    delete_dataset(workspace, get_dataset(workspace, "faces"))
    set_threshold(workspace, "derived", model="legacy", at=0.7)
    assert not read_digests(find_model(workspace, "derived").file)
    import_copies(ImageOps.mirror, "hopper")
    assert evaluate(workspace, ["copies"], "legacy").own_training_data
    assert not evaluate(workspace, ["copies"], "tiny").own_training_data
    import_dataset(workspace, face_directory, "again")
    assert [evaluate(workspace, ["again"], model).fitted_on for model in ("legacy", "derived")] == [24, 24]
    delete_model(workspace, "legacy")
    assert MISSING_FILES_NOTE in evaluate(workspace, ["again"], "derived").notes


def test_subjects_are_found_through_the_workspace(workspace, import_copies):
    import_copies(ImageOps.mirror, "hopper")
    evaluation = evaluate(workspace, ["copies"], "tiny")
    assert evaluation.fitted_on == 0 and evaluation.notes[0].startswith("2 of 2 samples are new files of subjects")


@pytest.mark.parametrize("options", [{}, {"margin": 1.2}])
def test_release_check_fails_on_re_encoded_training_images(workspace, import_copies, options):
    import_copies(lambda image: image, "stranger", **options)
    evaluation = evaluate(workspace, ["copies"], "tiny")
    assert evaluation.fitted_on == 2 and not evaluation.gate("apcer<=1").passed
    assert "2 of them are re-encoded copies" in evaluation.notes[0]


def test_run_inputs_are_resolved_by_hash_and_id(workspace, face_directory):
    run = evaluate(workspace, ["faces"], "tiny").run
    rename_model(workspace, "tiny", "renamed")
    assert resolve_run_inputs(workspace, run) == ("renamed", ["faces"])
    import_dataset(workspace, face_directory / "live", "faces", replace=True)
    with pytest.raises(SpooflensError, match="deleted or replaced"):
        resolve_run_inputs(workspace, run)
