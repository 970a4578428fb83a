from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from spooflens.app.services.calibration.corrections import save_correction, was_fitted_on
from spooflens.app.services.datasets.labeled_uploads import CORRECTIONS, count_labeled_uploads
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.services.models.leakage import add_training_digests
from spooflens.core.scoring.face_extraction import extract_faces
from spooflens.data_catalog.crops.crop_store import load_samples, read_crop
from spooflens.data_catalog.datasets.records import get_dataset


@pytest.fixture
def group_image(portraits):
    image = Image.new("RGB", (640, 320), "gray")
    image.paste(portraits["collins"], (0, 0))
    image.paste(portraits["hopper"], (340, 0))
    return image


@pytest.fixture
def group_video(group_image, tmp_path):
    darker = group_image.point(lambda value: 0.8 * value)
    group_image.save(tmp_path / "group.png", save_all=True, append_images=[darker], duration=[1500, 1500])
    return tmp_path / "group.png"


def extract_second_face(file):
    """Return the last sample of the face that is not the file's main one, and its crop."""
    face = extract_faces(file).tracks[1][-1]
    return FaceRef(file, 0, face.frame, face.box, face.rotation_degrees), face.crop


def load_corrections(workspace):
    dataset = get_dataset(workspace, CORRECTIONS)
    return load_samples(workspace, [dataset], dataset.crop_spec)


def test_video_correction_stores_only_the_boxed_face(workspace, group_video):
    face, expected_crop = extract_second_face(group_video)
    assert count_labeled_uploads(workspace) == {}
    assert save_correction(workspace, face, "live") == {"live": 1}
    assert save_correction(workspace, face, "spoof") == count_labeled_uploads(workspace) == {"spoof": 1}
    (crop_file,) = load_corrections(workspace)["crop_file"]
    np.testing.assert_array_equal(read_crop(crop_file), expected_crop)


@pytest.mark.parametrize("rotation_degrees", [0, 90])
def test_photo_correction_stores_the_boxed_face_upright(workspace, group_image, tmp_path, rotation_degrees):
    group_image.rotate(rotation_degrees, expand=True).save(photo := tmp_path / "group.png")
    face, expected_crop = extract_second_face(photo)
    assert bool(face.rotation_degrees) == bool(rotation_degrees)
    save_correction(workspace, face, "spoof")
    (crop_file,) = load_corrections(workspace)["crop_file"]
    np.testing.assert_array_equal(read_crop(crop_file), expected_crop)


def test_was_fitted_on_matches_video_by_extracted_frame(workspace, group_video, toy_pipeline):
    save_correction(workspace, extract_second_face(group_video)[0], "live")
    model_info = replace(toy_pipeline.scorer.model_info, provenance={"calibration": {}})
    assert not was_fitted_on(workspace, model_info, group_video)
    fitted = replace(model_info, provenance=add_training_digests(model_info.provenance, load_corrections(workspace)))
    assert was_fitted_on(workspace, fitted, group_video)
