import numpy as np
import pytest
from PIL import Image

from spooflens.core.media.boxes import Box
from spooflens.core.media.image_io import read_image, read_regions
from tests.helpers.images import compute_mean_difference

INVERSE_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}


@pytest.fixture(scope="module")
def photo(portraits):
    return portraits["collins"].crop((0, 0, 320, 256))


def test_rotated_heic_is_read_upright(photo, request):
    decoded = read_image(request.path.with_name("rotated.heic"))
    assert decoded.original_size == photo.size
    assert compute_mean_difference(decoded.image, photo) < 6


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_sixteen_bit_grayscale_is_not_clipped(tmp_path, photo, suffix):
    gray = photo.convert("L")
    Image.fromarray(np.asarray(gray).astype(np.uint16) * 257).save(tmp_path / f"deep{suffix}")
    assert compute_mean_difference(read_image(tmp_path / f"deep{suffix}").image, gray.convert("RGB")) == 0


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff"])
@pytest.mark.parametrize("orientation", INVERSE_TRANSPOSITIONS)
def test_exif_orientation_is_applied(tmp_path, photo, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo.transpose(INVERSE_TRANSPOSITIONS[orientation]).save(tmp_path / f"turned{suffix}", exif=exif, quality=95)
    decoded = read_image(tmp_path / f"turned{suffix}")
    assert decoded.original_size == photo.size
    assert compute_mean_difference(decoded.image, photo) < 4


def test_conversion_in_strips_gives_same_pixels(tmp_path, photo, monkeypatch):
    photo.quantize().save(tmp_path / "a.png", transparency=3)
    unreduced, region = read_image(tmp_path / "a.png").image, Box(30, 20, 200, 200)
    monkeypatch.setattr("spooflens.core.media.image_io.HUGE_PIXELS", 1000)
    monkeypatch.setattr("spooflens.core.media.image_io.STRIP_PIXELS", 5000)
    assert compute_mean_difference(read_image(tmp_path / "a.png", 100).image, unreduced.reduce(3)) == 0
    assert (
        compute_mean_difference(
            read_regions(tmp_path / "a.png", [region], 100)[0], unreduced.crop(region.corners).reduce(2)
        )
        == 0
    )
