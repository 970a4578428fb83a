"""The demo datasets and pretrained recipe, with two public-domain portraits in place of the London set."""

from dataclasses import replace

import pytest

from spooflens.app.services.datasets import demo
from spooflens.app.services.models.build_pretrained import build_pretrained_model
from spooflens.core.models.trained_model import load_model
from spooflens.core.training.pretrained_recipes import get_recipe
from spooflens.data_catalog.datasets import london
from spooflens.data_catalog.datasets.records import list_datasets, read_samples


@pytest.fixture
def fake_london_directory(tmp_path, portraits, monkeypatch):
    """A directory with two subjects, of which 001 is held out."""
    photos = london.list_london_photos()[:2]
    monkeypatch.setattr(london, "list_london_photos", lambda: photos)
    (directory := tmp_path / "london").mkdir()
    for photo, portrait in zip(photos, portraits.values(), strict=True):
        portrait.save(directory / photo.name)
    return directory


def test_london_stream_has_only_held_out_subjects(workspace, fake_london_directory, monkeypatch):
    monkeypatch.setattr(demo, "LONDON", replace(demo.LONDON, images_per_camera=1))
    monkeypatch.setattr(demo, "LONDON_STREAM", replace(demo.LONDON_STREAM, images_per_camera=2))
    demo.build_london_demo(workspace, fake_london_directory)
    stream, all_subjects = (set(read_samples(workspace, dataset)["subject"]) for dataset in list_datasets(workspace))
    assert stream == london.get_held_out_subjects() < all_subjects


def test_recipe_fits_all_terms_without_held_out_subjects(fake_london_directory, tiny_backbone, tmp_path):
    (fake_london_directory / "001_03.jpg").unlink()
    recipe = get_recipe("starter")
    config = recipe.config.with_changes(backbone=tiny_backbone, statistic_layers=(1, 2))
    small = replace(recipe, config=config, pairs_per_photo=6, settings=recipe.settings.with_changes(steps=3))
    build_pretrained_model(fake_london_directory, tmp_path / "built", small)
    model = load_model(tmp_path / "built")
    assert model.provenance["training"]["simulated_faces"] == 12
    assert all(weight.any() for weight in model.network.head.state_dict().values())
