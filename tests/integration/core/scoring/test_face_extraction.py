"""Face extraction with the real detector, across file formats, rotations and damaged files."""

import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from spooflens.core.detection import mtcnn
from spooflens.core.detection.detector import detect_faces, get_default_detector
from spooflens.core.detection.mtcnn import Mtcnn
from spooflens.core.media.boxes import Box
from spooflens.core.media.video.frame_sampling import Frame
from spooflens.core.scoring.face_extraction import extract_faces, extract_faces_from_frames, extract_faces_from_image
from spooflens.core.utils.errors import UnreadableFileError
from tests.helpers.images import compute_mean_difference
from tests.helpers.video_files import write_video

COLLINS_FACE = Box(110, 65, 86, 108)


@pytest.fixture(scope="module")
def photo(portraits):
    return portraits["collins"].crop((0, 0, 320, 256))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "RGB") for name in ("a.JPG", "a.png", "a.webp", "a.bmp", "a.tiff", "a.avif")),
        *(("a.png", mode) for mode in ("RGBA", "P")),
        *((name, "CMYK") for name in ("a.jpg", "a.tif")),
    ],
)
def test_face_is_found_in_every_format_and_mode(tmp_path, photo, name, mode):
    (photo.quantize() if mode == "P" else photo.convert(mode)).save(tmp_path / name, quality=95)
    misnamed = shutil.copy(tmp_path / name, tmp_path / "обличчя.mp4")
    extracted = extract_faces(misnamed)
    assert compute_mean_difference(extracted.decoded.image, photo) < 4
    assert extracted.tracks[0][0].box.compute_iou(COLLINS_FACE) > 0.8


def test_fully_transparent_face_is_not_detected(tmp_path, photo):
    hidden = photo.convert("RGBA")
    hidden.putalpha(0)
    hidden.save(tmp_path / "hidden.png")
    assert extract_faces(tmp_path / "hidden.png").tracks == []


@pytest.mark.parametrize(("name", "huge_pixels"), [("large.jpg", 10**9), ("large.bmp", 10**9), ("large.bmp", 10**6)])
def test_large_photo_is_reduced_and_box_is_in_original_coordinates(tmp_path, photo, monkeypatch, name, huge_pixels):
    monkeypatch.setattr("spooflens.core.media.image_io.HUGE_PIXELS", huge_pixels)
    photo.resize((320 * 13, 256 * 13)).save(tmp_path / name)
    extracted = extract_faces(tmp_path / name)
    assert extracted.decoded.scale == 0.5
    assert extracted.tracks[0][0].box.compute_iou(COLLINS_FACE.scale(13)) > 0.8


def test_bytes_and_file_objects_give_same_crop_as_path(tmp_path, photo):
    photo.save(path := tmp_path / "a.ppm")
    unseekable = io.BytesIO(path.read_bytes())
    unseekable.seekable = lambda: False
    with path.open("rb") as file:
        for source in (path.read_bytes(), file, unseekable):
            assert (
                compute_mean_difference(extract_faces(source).tracks[0][0].crop, extract_faces(path).tracks[0][0].crop)
                == 0
            )
        assert not file.closed


def test_tightly_cropped_face_is_found_and_faces_are_sorted_by_area(tmp_path, photo, portraits):
    photo.crop(COLLINS_FACE.corners).save(tmp_path / "crop.png")
    assert extract_faces(tmp_path / "crop.png").tracks[0][0].box.area > 0.6 * COLLINS_FACE.area
    both = ImageOps.expand(photo, (0, 0, 384, 200))
    both.paste(portraits["hopper"].resize((384, 450)), (320, 0))
    both.save(tmp_path / "both.png")
    assert [track[0].box.x > 320 for track in extract_faces(tmp_path / "both.png").tracks] == [True, False]
    jumped = [detect_faces(both)[0], Box(20, 400, 90, 90)]
    assert get_default_detector().track(both, jumped) == detect_faces(both)


@pytest.mark.parametrize("pixels", [skimage.data.chelsea(), skimage.data.text(), np.zeros((1, 900), np.uint8)])
def test_image_without_face_has_no_tracks(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "thing.png")
    assert extract_faces(tmp_path / "thing.png").tracks == []


@pytest.mark.parametrize(("frames_with_a_face", "lengths"), [(1, []), (2, [2])])
def test_track_requires_face_in_one_fifth_of_frames(tmp_path, photo, frames_with_a_face, lengths):
    images = [photo] * frames_with_a_face + [Image.new("RGB", photo.size)] * (10 - frames_with_a_face)
    assert list(map(len, extract_faces(write_video(tmp_path / "a.mp4", images, "libx264")).tracks)) == lengths


def test_moving_face_is_tracked_and_redetected_after_jump(photo, monkeypatch):
    searches, propose = [], mtcnn.Mtcnn._propose
    monkeypatch.setattr(mtcnn.Mtcnn, "_propose", lambda *arguments: searches.append(1) or propose(*arguments))
    frames = []
    for index, left in enumerate((0, 12, 24, 36, 48, 60, 330, 340)):
        frames.append(Frame(index, index / 10, Image.new("RGB", (photo.width + 340, photo.height))))
        frames[-1].image.paste(photo, (left, 0))
    (track,) = extract_faces_from_frames(frames).tracks
    assert len(searches) == 3  # frames 0 and 4, and the jump
    detected_boxes = [detect_faces(frame.image)[0] for frame in frames]
    assert min(face.box.compute_iou(box) for face, box in zip(track, detected_boxes, strict=True)) > 0.8


def test_low_contrast_face_is_detected(photo):
    hazy = photo.point(lambda level: 120 + level // 24)
    assert not get_default_detector()._detect_upright(hazy).boxes
    assert detect_faces(hazy)[0].compute_iou(get_default_detector().detect_with_rotation(photo)[1][0]) > 0.7
    assert get_default_detector().detect_with_rotation(hazy) == (0, detect_faces(hazy))


def test_unreadable_file_error_names_cause(tmp_path, photo):
    photo.save(jpeg := io.BytesIO(), "JPEG")
    Image.new("1", (20_000, 14_000)).save(oversized := io.BytesIO(), "PNG")
    other = write_video(tmp_path / "other.avi", [photo], "mpeg4")
    for content, cause in [
        (b"", "empty"),
        (b"words", "not an image or video"),
        (f"ffconcat version 1.0\nfile {other.name}\n".encode(), "not an image or video"),
        (jpeg.getvalue()[:4000], "cut short"),
        (oversized.getvalue(), "more than 260 megapixels"),
    ]:
        (tmp_path / "file.jpg").write_bytes(content)
        with pytest.raises(UnreadableFileError, match=cause):
            extract_faces(tmp_path / "file.jpg")


@pytest.fixture(scope="module")
def small_files(tmp_path_factory, photo):
    directory, small = tmp_path_factory.mktemp("small"), photo.resize((16, 16))
    for suffix in ("jpg", "png", "webp", "bmp", "tiff", "gif"):
        small.save(directory / f"a.{suffix}")
    for name, codec in (("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx")):
        write_video(directory / name, [small] * 3, codec)
    return [file.read_bytes() for file in sorted(directory.iterdir())]


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.randoms(use_true_random=True))
def test_damaged_file_is_read_or_raises_single_line_error(tmp_path, small_files, monkeypatch, random):
    monkeypatch.setattr(get_default_detector(), "detect", lambda image: [])
    content = bytearray(random.choice(small_files))
    for _ in range(random.randint(1, 6)):
        content[random.randrange(len(content))] = random.randrange(256)
    (tmp_path / "file").write_bytes(content[: random.choice([None, random.randrange(len(content))])])
    try:
        assert extract_faces(tmp_path / "file").decoded.image.mode == "RGB"
    except UnreadableFileError as error:
        assert len(str(error).splitlines()) == 1


@pytest.mark.parametrize("rotation", [90, 180, 270])
@pytest.mark.parametrize("name", ["collins", "hopper"])
def test_rotated_photo_gives_upright_crop(portraits, name, rotation):
    images = (portraits[name].rotate(degrees, expand=True) for degrees in (0, rotation))
    ((upright,),), ((inverted,),) = (extract_faces_from_image(image).tracks for image in images)
    assert inverted.box == upright.box.rotate(rotation, portraits[name].size)
    assert compute_mean_difference(inverted.crop, upright.crop) == 0


@pytest.mark.parametrize(
    ("box", "has_face"),
    [
        (COLLINS_FACE, True),
        (Box(120, 90, 66, 66), True),
        (Box(70, 10, 170, 200), True),
        (Box(225, 20, 90, 100), False),
        (Box(170, 140, 90, 100), False),
    ],
)
def test_given_box_must_contain_face(photo, box, has_face):
    assert [track[0].box for track in extract_faces_from_image(photo, box=box).tracks] == [box] * has_face
    assert extract_faces_from_image(Image.new("RGB", photo.size, "gray"), box=box).tracks == []


def test_pillow_pixel_limit_is_unchanged_and_not_applied_to_jpeg(tmp_path, photo, monkeypatch):
    script = "from PIL import Image; Image.MAX_IMAGE_PIXELS = 7; from spooflens import Scorer"
    script += "; print(Image.MAX_IMAGE_PIXELS)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "7\n"
    photo.save(tmp_path / "a.jpg")
    expected = extract_faces(tmp_path / "a.jpg").tracks[0][0].crop
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20_000)
    monkeypatch.setattr(get_default_detector(), "detect_with_rotation", lambda image: (0, [COLLINS_FACE]))
    assert extract_faces(tmp_path / "a.jpg").tracks[0][0].crop.shape == expected.shape
    assert Image.MAX_IMAGE_PIXELS == 20_000


def test_large_face_is_detected_in_reduced_frame_with_full_size_fallback(portraits, monkeypatch):
    images = [Image.new("RGB", (1920, 1080)) for _ in range(3)]
    for image, side in zip(images, (1500, 1500, 120), strict=True):
        image.paste(ImageOps.contain(portraits["collins"], (side, side)))
    detected_boxes, widths, detect = [detect_faces(image)[0] for image in images], [], Mtcnn.detect_with_rotation
    monkeypatch.setattr(
        Mtcnn, "detect_with_rotation", lambda self, image: widths.append(image.width) or detect(self, image)
    )
    (track,) = extract_faces_from_frames(Frame(index, index, image) for index, image in enumerate(images)).tracks
    assert widths[:3] == [1920, 640, 640]
    assert min(face.box.compute_iou(box) for face, box in zip(track, detected_boxes, strict=True)) > 0.7
