"""Face extraction from images with added borders or an untagged rotation."""

import numpy as np
import pytest
from PIL import ImageOps

from spooflens.core.media.crop_spec import CropSpec
from spooflens.core.media.video.frame_sampling import Frame
from spooflens.core.scoring.face_extraction import extract_faces, extract_faces_from_frames
from spooflens.data_catalog.importers.entries import ImportEntry
from spooflens.data_catalog.importers.pixels.face_crops import crop_faces, recrop_faces
from tests.helpers.images import encode_image

WIDE_CROP = CropSpec(7, "wide")


@pytest.fixture(scope="module")
def photo(portraits):
    return portraits["collins"]


def extract_single_face(image, file_format="JPEG", **options):
    ((face,),) = extract_faces(encode_image(image, file_format), [WIDE_CROP], **options).tracks
    return face


def compute_crop_difference(face, other):
    return np.abs(face.crop.astype(int) - other.crop).mean()


@pytest.mark.parametrize(
    ("border", "color"), [((107, 0), "black"), ((0, 53), "white"), ((9, 21), "red"), ((10, 10, 30, 80), "white")]
)
def test_border_is_excluded_from_crop_and_box_is_in_original_coordinates(photo, border, color):
    clean, face = extract_single_face(photo), extract_single_face(letterboxed := ImageOps.expand(photo, border, color))
    assert face.box.compute_iou(clean.box._replace(x=clean.box.x + border[0], y=clean.box.y + border[1])) > 0.85
    assert compute_crop_difference(face, clean) < 12
    assert np.array_equal(extract_single_face(letterboxed, box=face.box).crop, face.crop)


@pytest.mark.parametrize("rotation_degrees", [90, 270])
def test_sideways_image_or_video_gives_upright_crop(photo, rotation_degrees):
    upright, sideways = photo.crop((0, 0, 320, 256)), photo.crop((0, 0, 320, 256)).rotate(rotation_degrees, expand=True)
    clean = extract_single_face(upright, "PNG")
    (track,) = extract_faces_from_frames([Frame(index, index / 30, sideways) for index in range(3)], [WIDE_CROP]).tracks
    for face in (extract_single_face(sideways, "PNG"), track[0]):
        assert (
            face.box == clean.box.rotate(rotation_degrees, upright.size) and compute_crop_difference(face, clean) == 0
        )
    assert len(track) == 3 and track[2].box.compute_iou(track[0].box) > 0.7


@pytest.mark.parametrize("side", [320, 3900])
def test_dataset_recrop_of_rotated_letterboxed_image_matches_scoring_crop(photo, tmp_path, side):
    edited = ImageOps.expand(photo.resize((side, side)), (side // 8, 0), "black").rotate(90, expand=True)
    edited.save(file := tmp_path / "awkward.jpg")
    ((face,),), (stored_face,) = extract_faces(file, [WIDE_CROP]).tracks, crop_faces(ImportEntry(file), [CropSpec()], 1)
    (recropped,) = recrop_faces(
        ImportEntry(file, rotations=(stored_face.rotation_degrees,)), {None: stored_face.box}, [WIDE_CROP], 1
    )
    assert (
        np.array_equal(recropped.crops[WIDE_CROP], face.crop)
        and compute_crop_difference(face, extract_single_face(photo)) < 12
    )
