"""Videos are sampled by time, decoded as a player displays them, and rejected when truncated or corrupt."""

import io
import threading
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

from spooflens.core.media.hdr import HLG, PQ
from spooflens.core.media.video.frame_reader import is_video_file, read_frames, read_frames_at
from spooflens.core.utils.cancellation import cancellation_scope
from spooflens.core.utils.errors import CanceledError, UnreadableFileError
from spooflens.core.utils.progress import progress_scope
from tests.helpers.images import compute_mean_difference
from tests.helpers.video_files import (
    encode_animation,
    encode_video,
    make_numbered_frames,
    read_frame_numbers,
    write_video,
)

VIDEO_FORMATS = [
    ("mp4", "libx264"),
    ("3gp", "h263"),
    ("matroska", "libx264"),
    ("webm", "libvpx"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("asf", "wmv2"),
    ("mpegts", "libx264"),
    ("mpeg", "mpeg2video"),
    ("flv", "flv"),
]
ANIMATION_FORMATS = ["GIF", "PNG", "WEBP", "AVIF", "TIFF"]


@pytest.fixture(scope="module")
def photo(portraits):
    return portraits["collins"].crop((0, 0, 320, 256))


def test_variable_frame_rate_is_sampled_by_time():
    video = encode_video(make_numbered_frames(35), timestamps=[*range(25), *range(25, 275, 25)])
    assert sum(frame.seconds < 1 for frame in read_frames(video)) == 2  # of 11 s, though it has 25 of 35 frames
    assert [frame.seconds for frame in read_frames(video, 2)] == pytest.approx([2, 7], abs=1)


@pytest.mark.parametrize(("container", "codec"), VIDEO_FORMATS)
def test_videos_are_read_from_bytes(container, codec):
    frames = list(read_frames(encode_video(make_numbered_frames(40), container, codec), 4))
    assert [frame.index for frame in frames] == [5, 15, 25, 35]
    assert read_frame_numbers(frames) == pytest.approx([5, 15, 25, 35], abs=2 if container == "avi" else 0)


@pytest.mark.parametrize("file_format", ANIMATION_FORMATS)
def test_animations_and_multipage_tiffs_are_videos(file_format):
    video = encode_animation(make_numbered_frames(4), file_format, duration=200)
    assert is_video_file(video)
    assert read_frame_numbers(read_frames(video)) == [0, 1, 2, 3]
    assert read_frame_numbers(read_frames_at(video, [3, 1])) == [1, 3]
    assert not is_video_file(encode_animation(make_numbered_frames(1), file_format))


def test_images_with_previews_or_depth_maps_are_not_videos():
    assert not is_video_file(encode_animation(make_numbered_frames(2), "MPO"))
    assert not is_video_file(encode_animation(make_numbered_frames(2), "HEIF"))
    with TiffImagePlugin.AppendingTiffWriter(file := io.BytesIO()) as tiff:
        for image, kind in zip(make_numbered_frames(3), (0, 1, 8), strict=True):
            image.save(tiff, "TIFF", tiffinfo={254: kind})
            tiff.newFrame()
    assert not is_video_file(file)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "encode",
    [
        *(
            pytest.param(lambda video, kind=kind: encode_video(video, *kind), id="-".join(kind))
            for kind in VIDEO_FORMATS
        ),
        *(
            pytest.param(lambda video, file_format=file_format: encode_animation(video, file_format), id=file_format)
            for file_format in ANIMATION_FORMATS
        ),
        pytest.param(
            lambda video: encode_video(video, options={"movflags": "frag_keyframe+empty_moov"}), id="fragments"
        ),
        pytest.param(lambda video: encode_video(video, "webm", "libvpx", options={"live": "1"}), id="browser"),
    ],
)
def test_truncated_video_is_rejected(encode):
    complete = encode(make_numbered_frames(20))
    assert len(list(read_frames(complete))) >= 16
    for fraction in (0.3, 0.61, 0.9):
        with pytest.raises(UnreadableFileError, match="cut short"):
            truncated = complete[: int(fraction * len(complete)) | 1]  # odd, since MPEG-TS may validly end at any frame
            assert is_video_file(truncated)
            list(read_frames(truncated))


def test_gif_truncated_between_frames_is_rejected():
    with pytest.raises(UnreadableFileError, match="cut short"):
        is_video_file(encode_animation(make_numbered_frames(2), "GIF")[:-1])


@pytest.mark.parametrize(
    ("container", "codec"), [VIDEO_FORMATS[0], VIDEO_FORMATS[2], VIDEO_FORMATS[4], VIDEO_FORMATS[7]]
)
def test_video_with_zeroed_range_is_rejected(container, codec):
    content = bytearray(encode_video(make_numbered_frames(40), container, codec))
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    with pytest.raises(UnreadableFileError, match="damaged"):
        list(read_frames(content))


def test_concatenated_streams_are_rejected():
    with pytest.raises(UnreadableFileError):
        list(read_frames(encode_video(make_numbered_frames(10), "mpegts") * 2))


@pytest.mark.parametrize(("aspect", "size"), [(Fraction(2), (256, 96)), (Fraction(3, 4), (128, 128))])
def test_sample_aspect_ratio_is_applied(aspect, size):
    assert next(read_frames(encode_video(make_numbered_frames(2), sample_aspect_ratio=aspect))).image.size == size


@pytest.mark.parametrize(("transfer", "gray", "white"), [(HLG, 0.38, 0.75), (PQ, 0.38, 0.58)])
def test_hdr_video_reference_levels_are_tone_mapped(transfer, gray, white):
    """The signal levels are those of BT.2408's table of reference levels: 26 and 203 cd/m²."""
    frames = []
    for level in (gray, white):
        frame = av.VideoFrame.from_ndarray(np.full((64, 64, 3), round(level * 65535), np.uint16), "rgb48le")
        frames.append(frame.reformat(format="yuv420p10le"))
        frames[-1].color_trc = transfer
    video = encode_video(frames, pixel_format="yuv420p10le", color_trc=transfer, color_primaries=9, colorspace=9)
    assert [np.mean(frame.image) for frame in read_frames(video)] == pytest.approx([108, 247], abs=3)


def encode_jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", progressive=False)
    return file.getvalue()


@pytest.mark.parametrize("separator", [b"", bytes(7), b"\r\n--frame\r\nContent-Type: image/jpeg\r\n\r\n"])
def test_raw_mjpeg_stream_is_video(separator):
    stream = separator.join(map(encode_jpeg, make_numbered_frames(6)))
    assert is_video_file(stream)
    assert read_frame_numbers(read_frames(stream)) == [0, 1, 2, 3, 4, 5]
    assert read_frame_numbers(read_frames_at(stream, [4])) == [4]
    with pytest.raises(UnreadableFileError, match="cut short"):
        list(read_frames(stream[:-200]))


def test_motion_photo_and_jpeg_with_preview_are_not_videos():
    (image,) = make_numbered_frames(1)
    assert not is_video_file(encode_jpeg(image) + encode_video(make_numbered_frames(3)))
    assert not is_video_file(encode_jpeg(image) + encode_jpeg(image.reduce(4)))


@pytest.mark.parametrize(
    ("matrix", "transposition"),
    [
        ((-1, 0, 0, 1), Image.Transpose.FLIP_LEFT_RIGHT),
        ((1, 0, 0, -1), Image.Transpose.FLIP_TOP_BOTTOM),
        ((0, 1, 1, 0), Image.Transpose.TRANSPOSE),
        ((0, -1, -1, 0), Image.Transpose.TRANSVERSE),
        ((0, 1, -1, 0), Image.Transpose.ROTATE_270),
    ],
)
def test_display_matrix_mirroring_is_applied(matrix, transposition):
    image = Image.new("RGB", (128, 96))
    image.paste("white", (0, 0, 32, 16))
    content = bytearray(encode_video([image] * 2))
    for offset, value in zip((44, 48, 56, 60), matrix, strict=True):
        start = content.rindex(b"tkhd") + offset
        content[start : start + 4] = (value << 16).to_bytes(4, signed=True)
    decoded = np.asarray(next(read_frames(content)).image, float)
    assert np.abs(decoded - np.asarray(image.transpose(transposition))).mean() < 1


def test_recording_that_ends_in_block_header_is_complete():
    recording = encode_video(make_numbered_frames(20), "webm", "libvpx", options={"live": "1"})
    assert read_frame_numbers(read_frames(recording + b"\xa3")) == read_frame_numbers(read_frames(recording))


@pytest.mark.parametrize(
    ("limit", "kind"), [("MAX_SAMPLED_VIDEO_PIXELS", "16 sampled"), ("MAX_DECODED_VIDEO_PIXELS", "decoded")]
)
def test_video_over_pixel_budget_is_rejected_before_decoding(monkeypatch, limit, kind):
    monkeypatch.setattr(f"spooflens.core.media.video.decoder.{limit}", 15 * 128 * 96)
    with pytest.raises(UnreadableFileError, match=f"{kind} frames"):
        next(read_frames(encode_video(make_numbered_frames(40))))


@pytest.mark.parametrize("encode", [encode_video, lambda images: encode_animation(images, "GIF")])
def test_decoding_reports_progress_and_stops_when_canceled(encode):
    canceled, reports = threading.Event(), []
    frames = read_frames(encode(make_numbered_frames(20)))
    with cancellation_scope(canceled), progress_scope(lambda *report: reports.append(report)):
        next(frames)
        canceled.set()
        with pytest.raises(CanceledError):
            next(frames)
    assert reports[-1][2] == 20


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.MOV", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx")]
)
def test_videos_are_sampled_evenly(tmp_path, name, codec):
    video = write_video(tmp_path / name, [Image.new("RGB", (64, 48), (6 * n,) * 3) for n in range(40)], codec)
    frames = list(read_frames(video, 4))
    assert [round(np.mean(frame.image) / 6) for frame in frames] == [frame.index for frame in frames] == [5, 15, 25, 35]
    assert frames[1].seconds == pytest.approx(1.5)


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_rotated_video_is_read_upright(tmp_path, photo, rotation):
    video = write_video(tmp_path / "a.mp4", [photo.rotate(-rotation, expand=True)] * 2, "libx264", rotation)
    assert compute_mean_difference(next(read_frames(video, 1)).image, photo) < 5
