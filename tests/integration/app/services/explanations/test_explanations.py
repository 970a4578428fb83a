import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from typer.testing import CliRunner

from spooflens import Scorer
from spooflens.app.cli.explain import METHOD_HELP
from spooflens.app.cli.main import cli
from spooflens.app.presentation.overlays import paste_overlay, render_overlay, render_titled_overlays
from spooflens.app.services.datasets.browse import remove_dataset
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.explanations.explain import compute_quick_explanations
from spooflens.app.services.explanations.faces import FaceRef, load_face_context
from spooflens.app.services.explanations.selection import (
    ModelSelection,
    create_explainers,
    find_deciding_face,
    list_adapted_runs,
)
from spooflens.app.services.streams.adaptation import adapt
from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.datasets.records import get_dataset, read_samples
from spooflens.explain.attribution.perturbations import Perturbation
from spooflens.explain.attribution.registry import METHODS, Attribution

TINY = ModelSelection("tiny")


@pytest.fixture
def photo(tmp_path, portraits):
    """Taller than wide, with the face low on the right."""
    canvas = Image.new("RGB", (500, 700), "silver")
    canvas.paste(portraits["collins"], (180, 380))
    canvas.save(tmp_path / "upright.png")
    return tmp_path / "upright.png"


@pytest.fixture
def run_explain(trained_workspace, tmp_path):
    def run(path, *options):
        arguments = ["explain", str(path), "--out", str(tmp_path / "maps"), "--model", "tiny", "--format", "jsonl"]
        environment = {"SPOOFLENS_HOME": str(trained_workspace.root)}
        result = CliRunner().invoke(cli, [*arguments, *options], env=environment, catch_exceptions=False)
        return [json.loads(line) for line in result.stdout.splitlines()]

    return run


def get_first_sample(workspace, name="faces"):
    return read_samples(workspace, get_dataset(workspace, name)).iloc[0]


def test_overlay_is_positioned_at_crop_region():
    top_right = np.zeros((4, 4), np.float32)
    top_right[0, 3] = 1
    tile = render_overlay(
        np.zeros((256, 256, 3), np.uint8), Attribution("evidence", {"spoof": top_right}, 0, 1), "spoof"
    )
    pixels = np.asarray(paste_overlay(tile, Image.new("RGB", (300, 450)), Box(100, 250, 160, 160)), int)
    y, x = np.argwhere(pixels[..., 0] - pixels[..., 2] > 120).mean(axis=0) * 300 / pixels.shape[1]
    assert (x, y) == pytest.approx((240, 270), abs=5)


def test_exif_rotated_file_gives_same_maps_as_upright_file(run_explain, photo, trained_workspace):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(photo).rotate(90, expand=True).save(photo.with_name("sideways.png"), exif=exif)
    upright, sideways = run_explain(photo), run_explain(photo.with_name("sideways.png"))
    assert [row["map"] for row in upright] == ["live", "spoof"]
    assert upright[0]["p_live"] == Scorer("tiny", trained_workspace).score(photo)[0].p_live
    for upright_row, rotated_row in zip(upright, sideways, strict=True):
        assert Image.open(upright_row["file"]).height > Image.open(upright_row["file"]).width
        np.testing.assert_array_equal(Image.open(upright_row["file"]), Image.open(rotated_row["file"]))


def test_cli_writes_every_method_for_every_face(run_explain, tmp_path, portraits):
    pair = Image.new("RGB", (600, 320))
    pair.paste(portraits["collins"])
    pair.paste(portraits["hopper"], (330, 0))
    pair.save(tmp_path / "pair.jpg")
    rows = run_explain(tmp_path / "pair.jpg", "--method", "all", "--crop", "--set", "fusion=max")
    assert {(row["face"], row["method"]) for row in rows} == {(face, name) for face in (1, 2) for name in METHODS}
    assert len(list((tmp_path / "maps").iterdir())) == len(rows)
    assert all(name in METHOD_HELP for name in METHODS)


def test_cli_rejects_invalid_input_without_writing_files(run_explain, photo, tmp_path):
    Image.new("RGB", (200, 200)).save(tmp_path / "wall.png")
    with pytest.raises(SpooflensError, match=r"wall\.png: no face"):
        run_explain(tmp_path / "wall.png")
    with pytest.raises(SpooflensError, match="no such file"):
        run_explain(tmp_path / "absent.png")
    with pytest.raises(SpooflensError, match="is a directory"):
        run_explain(tmp_path)
    with pytest.raises(UsageError, match="no method 'lime'"):
        run_explain(photo, "--method", "gradcam,lime")
    assert not (tmp_path / "maps").exists()


def test_each_perturbation_changes_score_and_identity_preserves_crop(trained_workspace, photo):
    (explainer,) = create_explainers(trained_workspace, FaceRef(photo), TINY)
    np.testing.assert_array_equal(explainer.score.crop, explainer.face_context.crop)
    changes = [{}, {"blur": 4}, {"jpeg": 5}, {"brightness": 0.5}, {"margin": 0.5}, {"margin": 1.5}]
    assert len({explainer.score_perturbed(Perturbation(**change)).p_live for change in changes}) == len(changes)
    titles = [
        title
        for title, _ in render_titled_overlays(
            explainer.face_context.crop, compute_quick_explanations(explainer.loaded_model, explainer.face_context.crop)
        )
    ]
    assert titles == ["Evidence for live", "Evidence for spoof", "Attention"]


def test_sample_context_uses_original_until_file_changes(trained_workspace, photo, tmp_path):
    (tmp_path / "set").mkdir()
    original = shutil.copy(photo, tmp_path / "set")
    import_dataset(trained_workspace, tmp_path / "set", "one")
    sample = FaceRef(int(get_first_sample(trained_workspace, "one")["id"]))
    (stored,), (dropped,) = (create_explainers(trained_workspace, face, TINY) for face in (sample, FaceRef(photo)))
    assert (stored.face_context.region, stored.score.p_live) == (dropped.face_context.region, dropped.score.p_live)
    Image.new("RGB", (500, 700)).save(original)
    (explainer,) = create_explainers(trained_workspace, sample, TINY)
    assert (explainer.face_context.original, explainer.score.p_live) == (None, stored.score.p_live)
    assert explainer.face_context.region.width == pytest.approx(256, abs=1)
    remove_dataset(trained_workspace, "one")
    with pytest.raises(SpooflensError, match="deleted"):
        create_explainers(trained_workspace, sample, TINY)


def test_run_explainers_differ_before_and_after_adaptation(trained_workspace):
    run = adapt(trained_workspace, ["faces"], "tiny", "tent").run
    assert list(list_adapted_runs(trained_workspace)) == [run]
    face = FaceRef(int(get_first_sample(trained_workspace)["id"]))
    before, after = create_explainers(trained_workspace, face, ModelSelection(run=run))
    assert before.score.p_live == create_explainers(trained_workspace, face, TINY)[0].score.p_live != after.score.p_live
    assert before.explain().peak != after.explain().peak


def test_video_is_explained_at_deciding_frame(trained_workspace, face_directory, tmp_path):
    labels = ["live"] * 4 + ["spoof"] * 4
    frames = [Image.open(face_directory / label / "collins/0.jpg").resize((320, 320)) for label in labels]
    frames = [frame.rotate(index / 2) for index, frame in enumerate(frames)]  # equal frames would be merged
    frames[0].save(video_file := tmp_path / "clip.png", save_all=True, append_images=frames[1:], duration=500)
    face = find_deciding_face(trained_workspace, FaceRef(video_file), TINY)
    (explainer,) = create_explainers(trained_workspace, face, TINY)
    assert (face.frame >= 4, explainer.score.verdict) == (True, "spoof")
    assert explainer.score.p_live == pytest.approx(
        Scorer("tiny", trained_workspace).score(video_file)[0].p_live, abs=1e-4
    )


@pytest.mark.parametrize(
    "crop_spec", [CropSpec(), CropSpec(7, "wide"), CropSpec(2, "box", 80), CropSpec(3, "padded", 64, 96)], ids=str
)
def test_context_region_matches_model_crop(workspace, photo, crop_spec):
    face_context = load_face_context(workspace, FaceRef(photo), crop_spec)
    np.testing.assert_array_equal(
        crop_spec.resize(face_context.image.crop(face_context.region.corners)), face_context.crop
    )
    assert face_context.region.compute_intersection_area(face_context.box) == face_context.box.area
