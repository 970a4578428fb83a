"""No sample is lost when its source is unreachable, replaced, moved or corrupt."""

import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.datasets.import_dataset import import_dataset, reimport_dataset
from spooflens.app.services.training.cache import build_examples
from spooflens.core.checkpoints.metadata import read_metadata
from spooflens.core.checkpoints.pretrained import get_pretrained_model
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.scoring.face_extraction import extract_faces
from spooflens.core.training.trunk_cache import render_augmented_crop
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.crops import crop_generation
from spooflens.data_catalog.crops.crop_store import build_fallback_notes, load_samples, prepare_crops, read_crop
from spooflens.data_catalog.datasets.records import get_dataset, get_originals_directory
from spooflens.data_catalog.storage.workspace import Workspace
from tests.helpers.image_files import IMAGE_NAMES, read_dataset_crops, read_sample_rows, write_random_images


def wrap_with_permission_error(function, denied_path):
    """Make `function` fail for `denied_path`. File modes cannot be used, since the tests may run as root."""

    def call(path, *args, **options):
        if path == str(denied_path) or path == denied_path:
            raise PermissionError(13, "Permission denied", str(path))
        return function(path, *args, **options)

    return call


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("fault", ["dead link", "link to an empty directory", "unmounted", "directory", "file"])
def test_reimport_retains_unreachable_files(fault, listed, workspace, tmp_path, monkeypatch):
    root = source = write_random_images(tmp_path / "source", IMAGE_NAMES)
    disk = subdirectory = root / "live/ana"
    if "link" in fault:
        subdirectory.symlink_to(disk := subdirectory.rename(tmp_path / "disk"))
    if listed:
        (source := root / "list.csv").write_text("path,label\n" + "".join(f"{name},live\n" for name in IMAGE_NAMES))
    with monkeypatch.context() as mounted:
        mounted.setattr(os.path, "ismount", lambda path: fault == "unmounted" and path == subdirectory)
        import_dataset(workspace, source, "set", cropped=True)
    before = read_sample_rows(workspace)
    if fault in ("directory", "file"):
        for name in IMAGE_NAMES[:2]:
            monkeypatch.setattr(Path, "open", wrap_with_permission_error(Path.open, root / name))
        if fault == "directory":
            monkeypatch.setattr(os, "scandir", wrap_with_permission_error(os.scandir, subdirectory))
    else:
        shutil.rmtree(disk)
        if fault != "dead link":
            disk.mkdir()
    summary = reimport_dataset(workspace, "set")
    assert (summary.removed, summary.unreachable) == (0, 2)
    assert "2 could not be reached" in summary.message
    with pytest.raises(SpooflensError, match="2 files of 'set' cannot be reached"):
        import_dataset(workspace, source, "set", cropped=True, replace=True)
    assert read_sample_rows(workspace).equals(before)
    assert len(list(workspace.root.rglob("crops/*"))) == 2 * len(before)  # the dataset's crop spec and starter's


def test_reimport_retains_disallowed_files_and_removes_deleted_ones(workspace, tmp_path):
    source = write_random_images(tmp_path / "source", IMAGE_NAMES)
    import_dataset(workspace, source, "set", cropped=True)
    (source / IMAGE_NAMES[2]).unlink()
    summary = reimport_dataset(workspace, "set", within=[source / "spoof"])
    assert (summary.removed, summary.unreachable, len(read_sample_rows(workspace))) == (1, 2, 3)


@pytest.fixture
def originals_directory(workspace, tmp_path):
    """The directory of an upload's originals, of which no other copy exists."""
    archive = Path(
        shutil.make_archive(tmp_path / "upload", "zip", write_random_images(tmp_path / "source", IMAGE_NAMES))
    )
    dataset = import_dataset(workspace, archive, "set", cropped=True).overview.dataset
    archive.unlink()
    return get_originals_directory(workspace, dataset)


def assert_crops_are_regenerated(workspace, name="set"):
    before = read_dataset_crops(workspace, name=name)
    shutil.rmtree(workspace.get_dataset_directory(get_dataset(workspace, name).id) / "crops")
    np.testing.assert_array_equal(read_dataset_crops(workspace, name=name), before)
    summary = reimport_dataset(workspace, name)
    assert (summary.unchanged, summary.removed) == (len(before), 0)


@pytest.mark.parametrize("subdirectory", ["", "live"])
def test_replace_from_own_originals_retains_all_originals(subdirectory, workspace, originals_directory):
    import_dataset(workspace, originals_directory / subdirectory, "set", cropped=True, replace=True, margin=2.7)
    assert len(list(workspace.root.rglob("originals/**/*.png"))) == 4
    assert_crops_are_regenerated(workspace)


def test_delete_retains_originals_used_by_another_dataset(workspace, originals_directory):
    import_dataset(workspace, originals_directory / "live", "live", cropped=True)
    remove_dataset(workspace, "set")
    assert len(list(workspace.root.rglob("originals/**/*.png"))) == 2
    assert_crops_are_regenerated(workspace, "live")


def test_moved_workspace_resolves_its_originals(workspace, originals_directory, tmp_path):
    (demo := write_random_images(workspace.root / "demo/demo", ["a.png"], seed=3) / "list.csv").write_text(
        "path,label\na.png,live"
    )
    import_dataset(workspace, demo, "demo", simulated=True, cropped=True)
    moved = Workspace(workspace.root.rename(tmp_path / "it's moved"))
    for name in ("set", "demo"):
        assert_crops_are_regenerated(moved, name)


@pytest.mark.parametrize("damage", [lambda png: png[: len(png) // 2], lambda png: png[:99] + bytes(9) + png[108:]])
def test_corrupt_crop_is_regenerated_on_read(damage, workspace, tmp_path, portraits):
    (tmp_path / "live").mkdir()
    portraits["collins"].save(original := tmp_path / "live/a.jpg")
    dataset = import_dataset(workspace, tmp_path / "live", "set").overview.dataset
    faces = load_samples(workspace, [dataset], CropSpec(1.2)).assign(label="live")
    file = faces["crop_file"][0]
    pixels, valid_bytes = read_crop(file), file.read_bytes()
    for read in (lambda: read_crop(file), lambda: render_augmented_crop(build_examples(workspace, faces)[0], 0)):
        file.write_bytes(damage(valid_bytes))
        np.testing.assert_array_equal(read(), pixels)
        assert file.read_bytes() == valid_bytes
    file.write_bytes(damage(valid_bytes)), original.unlink()
    with pytest.raises(SpooflensError, match=r"a new crop of .*a\.jpg is needed \(No such file"):
        read_crop(file)


def test_fallback_crop_is_used_while_original_is_missing(workspace, tmp_path, portraits, monkeypatch):
    (tmp_path / "live").mkdir()
    portraits["collins"].save(original := tmp_path / "live/a.png")
    datasets = [import_dataset(workspace, tmp_path / "live", "set").overview.dataset]
    crop_specs = [CropSpec(5, "wide", 96), CropSpec(1.2)]
    expected_crops = extract_faces(original, crop_specs).tracks[0][0].crops
    original.rename(tmp_path / "away.png")
    wide, tight = (load_samples(workspace, datasets, crop_spec)["crop_file"].item() for crop_spec in crop_specs)
    assert "the stored crop stood in" in build_fallback_notes([wide, None])[0]
    assert read_crop(wide).shape == (96, 96, 3)
    assert (
        np.abs(read_crop(tight) - expected_crops[crop_specs[1]].astype(float)).mean() < 25
    )  # recropped around the face
    assert not build_fallback_notes(
        load_samples(workspace, datasets, read_metadata(get_pretrained_model().file).spec.crop_spec)["crop_file"]
    )

    (tmp_path / "away.png").rename(original)
    monkeypatch.setattr(crop_generation, "recrop_faces", recrop_spy := Mock(wraps=crop_generation.recrop_faces))
    prepare_crops(workspace, datasets, crop_specs)
    for crop_spec in crop_specs:
        np.testing.assert_array_equal(
            read_crop(load_samples(workspace, datasets, crop_spec)["crop_file"][0]), expected_crops[crop_spec]
        )
    recrop_spy.assert_called_once()


def test_missing_array_row_crop_is_regenerated(workspace, tmp_path):
    np.save(tmp_path / "casia_images_live", np.arange(3).reshape(3, 1, 1, 1) * np.ones((4, 4, 3), np.uint8))
    import_dataset(workspace, tmp_path, "set")
    assert_crops_are_regenerated(workspace)
