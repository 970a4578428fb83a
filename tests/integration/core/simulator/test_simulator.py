import numpy as np
import pytest
from numpy.random import default_rng
from PIL import Image, ImageDraw

from spooflens.core.detection.detector import detect_faces
from spooflens.core.media.boxes import Box
from spooflens.core.media.image_quality import TIGHT_MARGIN
from spooflens.core.simulator import captures
from spooflens.core.simulator.cameras import Camera
from spooflens.core.simulator.captures import simulate_capture, simulate_frame
from spooflens.core.simulator.portraits import prepare_portrait, read_portrait
from spooflens.core.utils.errors import UnreadableFileError


@pytest.fixture(scope="module")
def studio_portrait():
    """A head and a white shirt on a plain background."""
    image = Image.new("RGB", (400, 400), (215, 215, 215))
    ImageDraw.Draw(image).rectangle((90, 290, 310, 400), fill=(245, 245, 245))
    ImageDraw.Draw(image).ellipse((140, 110, 260, 300), fill=(200, 150, 120))
    return prepare_portrait(image, Box(140, 130, 120, 150))


@pytest.fixture(scope="module")
def real_portrait(portraits):
    return prepare_portrait(portraits["hopper"], detect_faces(portraits["hopper"])[0])


def test_prepare_portrait_segments_only_plain_background(studio_portrait, real_portrait):
    matte, clothes, _ = np.moveaxis(studio_portrait.masks, 2, 0)
    assert studio_portrait.is_segmented and not real_portrait.is_segmented
    assert [matte[20, 20], matte[200, 200], matte[380, 200]] == [0, 255, 255]
    assert [clothes[200, 200], clothes[380, 200]] == [0, 255]


@pytest.mark.parametrize("attack", [None, "print", "screen", "mask"])
def test_simulate_frame_is_deterministic_per_seed(studio_portrait, attack):
    with np.errstate(invalid="raise", divide="raise", over="raise"):
        frames = [simulate_frame(studio_portrait, attack, default_rng(seed), seed > 6)[0] for seed in [*range(10), 0]]
    assert len({frame.tobytes() for frame in frames}) == 10
    assert frames[0].tobytes() == frames[-1].tobytes()


@pytest.mark.parametrize("close_up", [False, True])
def test_same_seed_gives_same_layout_and_box_matches_face(real_portrait, close_up):
    pair = [simulate_frame(real_portrait, attack, default_rng(1), close_up) for attack in (None, "print")]
    assert len({(frame.size, face) for frame, face in pair}) == 1
    for frame, face in pair:
        assert (frame.width * frame.height / face.area < TIGHT_MARGIN**2) == close_up
        assert max(detected.compute_iou(face) for detected in detect_faces(frame)) > 0.5


@pytest.mark.parametrize("attack", [None, "print", "screen"])
def test_simulate_capture_respects_margin(real_portrait, attack):
    image = simulate_capture(real_portrait, attack, np.random.default_rng(1), Camera(), margin=2.5, side=300)
    assert detect_faces(Image.fromarray(image))[0].area ** 0.5 == pytest.approx(300 / 2.5, rel=0.2)


@pytest.mark.parametrize(("attack", "channel"), [("print", 1), ("screen", 2), (None, 0)])
def test_attack_uses_matching_medium(studio_portrait, monkeypatch, attack, channel):
    """The patched print keeps only green, and the patched screen only blue. Live skin is strongest in red."""
    monkeypatch.setattr(captures, "simulate_print", lambda image, *_: image * np.float32([0, 1, 0]))
    monkeypatch.setattr(captures, "simulate_screen", lambda image, *_: image * np.float32([0, 0, 1]))
    images = np.stack(
        [simulate_capture(studio_portrait, attack, default_rng(seed), Camera(), 1.2, 64) for seed in range(4)]
    )
    assert images[:, 24:40, 24:40].mean(axis=(0, 1, 2)).argmax() == channel


def test_read_portrait_reports_file_without_face(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "blank.png")
    with pytest.raises(UnreadableFileError, match=r"blank\.png shows no face"):
        read_portrait(tmp_path / "blank.png")
