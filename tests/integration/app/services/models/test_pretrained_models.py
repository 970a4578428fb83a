"""The pretrained models on the real backbone."""

import numpy as np
import pytest
import skimage.data
from PIL import Image

from spooflens import Scorer
from spooflens.app.services.datasets.demo import ensure_example_images
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, STARTER, get_pretrained_model
from spooflens.core.detection.detector import detect_faces
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.training.closed_form import HeadTermWeights
from spooflens.core.training.pretrained_recipes import get_recipe


@pytest.mark.parametrize("name", PRETRAINED_MODELS)
def test_pretrained_file_is_small_and_matches_recipe(name):
    file, recipe = get_pretrained_model(name).file, get_recipe(name)
    assert file.stat().st_size <= 25_000_000
    assert read_metadata(file).spec == recipe.config
    assert HeadTermWeights(**read_metadata(file).provenance["training"]["blend"]) == recipe.term_weights


@pytest.mark.parametrize("name", PRETRAINED_MODELS)
def test_pretrained_model_classifies_examples_correctly(workspace, name):
    images = ensure_example_images(workspace)
    results = [result for results in Scorer(name, workspace).score_many(images) for result in results]
    assert [result.verdict for result in results] == [image.name.split("-")[0] for image in images]
    assert {result.verdict for result in results} == {"live", "spoof"}
    if name == STARTER:  # a new user's first results
        assert not [warning for result in results for warning in result.warnings]


def test_tight_crop_warns_of_missing_context(workspace, portraits, tmp_path):
    face = detect_faces(portraits["collins"])[0]
    portraits["collins"].crop(CropSpec(1.3).compute_region(face, portraits["collins"].size).corners).save(
        tmp_path / "tight.png"
    )
    (result,) = Scorer(workspace=workspace).score(tmp_path / "tight.png")
    assert "surroundings were missing" in " ".join(result.warnings)


def test_images_without_faces_get_no_verdict(workspace, tmp_path):
    non_face_images = {name: getattr(skimage.data, name)() for name in ("chelsea", "coffee", "text", "page")}
    (directory := tmp_path / "things").mkdir()
    for name, pixels in (non_face_images | {"blank": np.full((300, 400), 255, np.uint8)}).items():
        Image.fromarray(pixels).save(directory / f"{name}.png")
    assert [result.status for result in Scorer(workspace=workspace).score(directory)] == ["no_face"] * 5
