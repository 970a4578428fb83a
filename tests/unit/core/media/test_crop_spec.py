import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.scoring.face_extraction import extract_faces

CROP_SPECS = [CropSpec(), CropSpec(7, "wide", 224), CropSpec(4, "box", 80), CropSpec(1.25, size=64)]


@pytest.mark.parametrize(
    ("crop_spec", "region"),
    [
        (CropSpec(2), Box(0, 90, 120, 120)),
        (CropSpec(7), Box(0, 0, 300, 300)),
        (CropSpec(7, "wide"), Box(0, 0, 240, 300)),
        (CropSpec(2, "wide"), Box(0, 90, 90, 120)),
        (CropSpec(2, "box"), Box(0, 60, 81, 181)),
    ],
)
def test_region_at_image_edge_depends_on_shape(crop_spec, region):
    assert crop_spec.compute_region(Box(10, 105, 40, 90), (400, 300)) == region


def test_crop_spec_name_round_trips():
    assert CropSpec().name == "2.7"  # stored crop file names depend on this
    assert [CropSpec.from_name(crop_spec.name) for crop_spec in CROP_SPECS] == CROP_SPECS


def test_crop_of_large_photo_is_independent_of_other_crop_specs(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (100, 480, 3), np.uint8)
    Image.fromarray(noise).resize((3840, 800)).save(tmp_path / "a.jpg")
    face = Box(1000, 300, 200, 240)
    together = extract_faces(tmp_path / "a.jpg", CROP_SPECS, box=face, verify_box=False).tracks[0][0].crops
    for crop_spec in CROP_SPECS:
        np.testing.assert_array_equal(
            together[crop_spec],
            extract_faces(tmp_path / "a.jpg", [crop_spec], box=face, verify_box=False).tracks[0][0].crop,
        )
        assert together[crop_spec].shape == (crop_spec.size, crop_spec.size, 3)


@given(
    st.tuples(st.integers(1, 999), st.integers(1, 999)), st.builds(Box, *[st.integers(0, 999)] * 4), st.floats(0.5, 8)
)
def test_square_region_is_inside_image(size, face, margin):
    left, top, right, bottom = CropSpec(margin).compute_region(face, size).corners
    assert 0 <= left < right <= size[0]
    assert 0 <= top < bottom <= size[1]
    assert right - left == bottom - top
