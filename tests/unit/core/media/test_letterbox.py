import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from spooflens.core.media.boxes import Box
from spooflens.core.media.letterbox import BorderCrop, detect_border
from tests.helpers.images import encode_image


@pytest.fixture(scope="module")
def photo(portraits):
    return portraits["collins"]


def test_round_mask_is_filled_and_its_interior_is_unchanged(photo):
    ImageDraw.Draw(mask := Image.new("L", photo.size)).ellipse((0, 0, *photo.size), 255)
    avatar = Image.composite(photo, Image.new("RGB", photo.size, "lime"), mask)
    border_crop = detect_border(Image.open(io.BytesIO(encode_image(avatar))))
    assert border_crop.is_round and border_crop.content.width > 0.96 * photo.width
    cropped = np.asarray(border_crop.apply(avatar))
    assert not (cropped == (0, 255, 0)).all(axis=2).any()
    assert np.array_equal(
        cropped[len(cropped) // 2, 1:-1], np.asarray(avatar.crop(border_crop.content.corners))[len(cropped) // 2, 1:-1]
    )


def add_noise(image):
    return Image.fromarray(np.random.default_rng(0).normal(np.asarray(image), 3).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize(
    "simulate_camera",
    [
        add_noise,
        lambda screen: screen.rotate(2, Image.Resampling.BICUBIC, fillcolor=(8, 8, 8)),
        lambda screen: screen.filter(ImageFilter.GaussianBlur(3)),
        lambda screen: screen.crop((0, 70, 300, 330)),
    ],
    ids=["grain", "tilt", "blur", "one side"],
)
def test_photographed_bezel_is_not_removed(photo, simulate_camera):
    screen = ImageOps.expand(photo, 60, (8, 8, 8))
    assert detect_border(screen).content.width < photo.width
    assert detect_border(attack := simulate_camera(screen)) == BorderCrop(Box(0, 0, *attack.size))


def test_uniform_background_is_not_border():
    ImageDraw.Draw(studio := Image.new("RGB", (400, 300), "white")).ellipse((130, 40, 270, 260), "brown")
    for image in (studio, Image.new("RGB", (400, 300))):
        assert detect_border(image) == BorderCrop(Box(0, 0, 400, 300))
