"""Decoding of videos to upright, standard-dynamic-range frames with square pixels."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from PIL import Image, ImageOps

from spooflens.core.media.hdr import HLG, PQ, apply_tone_mapping
from spooflens.core.media.video.container_integrity import DAMAGED_MESSAGE, check_complete
from spooflens.core.media.video.frame_sampling import SAMPLE_INTERVAL, Frame, FrameSelector
from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.limits import (
    MAX_DECODED_VIDEO_PIXELS,
    MAX_SAMPLED_VIDEO_PIXELS,
    MAX_VIDEO_PIXELS,
    MAX_VIDEO_SECONDS,
)
from spooflens.core.utils.progress import report_progress

# Other formats include playlists, which would make the decoder open other files and URLs.
CONTAINERS = ("mov", "avi", "matroska", "asf", "mpegts", "mpeg", "flv", "ogg", "mxf", "dv", "yuv4mpegpipe")
SEEKABLE_CONTAINERS = ("mov", "avi", "matroska")  # in the others, a seek can miss its keyframe
MJPEG_FRAME_RATE = 10  # a raw stream has no timestamps; a low guess samples a faster camera more densely, which is safe
PACKETS_PER_REPORT = 1000
MAX_PIXEL_ASPECT = 4  # no camera's pixels are further from square


@dataclass(frozen=True)
class _PacketIndex:
    container: str
    timestamps: list[int]
    keyframes: list[int]
    time_base: float
    """Seconds per timestamp unit."""
    durations: list[float]
    error_message: str | None
    frame_pixels: int

    def find_seek_target(self, position: int, timestamp: int) -> int | None:
        """Return the keyframe to seek to on the way from `position` to `timestamp`, or None to continue decoding."""
        keyframe_count = bisect_right(self.keyframes, timestamp)
        can_seek = (
            self.container in SEEKABLE_CONTAINERS and keyframe_count and self.keyframes[keyframe_count - 1] > position
        )
        return self.keyframes[keyframe_count - 1] if can_seek else None


def read_video_frames(
    file: IO[bytes], select_frames: FrameSelector, require_complete: bool = True, is_mjpeg: bool = False
) -> Iterator[Frame]:
    """Decode the selected frames of a video.

    Args:
        file: The seekable video file.
        select_frames: Selects the frame indices from the frame durations.
        require_complete: Whether damage between the selected frames is also an error.
        is_mjpeg: Whether the file is a raw MJPEG stream, which has no container.

    Raises:
        UnreadableFileError: The file is not a supported video, is damaged or exceeds a limit.
    """
    try:
        with _open_container(file, is_mjpeg) as container:
            index = _build_packet_index(container)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise UnreadableFileError("not an image or video that can be read, or it is cut short") from error
    if require_complete:
        check_complete(file, index.container)
        if index.error_message:
            raise UnreadableFileError(index.error_message)
    frame_numbers = [number for number in select_frames(index.durations) if number < len(index.timestamps)]
    _check_pixel_budgets(index, frame_numbers)
    try:
        with _open_container(file, is_mjpeg) as container:
            yield from _decode_selected_frames(container, index, frame_numbers, require_complete)
    except (av.FFmpegError, OSError, ValueError) as error:
        raise UnreadableFileError(DAMAGED_MESSAGE) from error


def _check_pixel_budgets(index: _PacketIndex, frame_numbers: list[int]) -> None:
    """Reject a video from its index alone, since a small file can require any amount of decoding."""
    sampled_numbers, decoded_count, position = sorted(set(frame_numbers)), 0, 0
    for number in [*sampled_numbers, len(index.timestamps) - 1]:
        keyframe = index.find_seek_target(index.timestamps[position], index.timestamps[number])
        decoded_count += number - (position if keyframe is None else bisect_left(index.timestamps, keyframe))
        position = number
    for kind, frame_count, limit in (
        ("sampled", len(sampled_numbers), MAX_SAMPLED_VIDEO_PIXELS),
        ("decoded", decoded_count, MAX_DECODED_VIDEO_PIXELS),
    ):
        if (pixel_count := frame_count * index.frame_pixels) > limit:
            raise UnreadableFileError(
                f"the video's {frame_count:,} {kind} frames would have {pixel_count / 1e9:.1f} gigapixels, and the"
                f" limit is {limit // 10**9}; shorten the video or lower its resolution"
            )


def _open_container(file: IO[bytes], is_mjpeg: bool) -> InputContainer:
    file.seek(0)
    if is_mjpeg:
        return av.open(file, mode="r", format="mjpeg", container_options={"framerate": str(MJPEG_FRAME_RATE)})
    options = {"format_whitelist": ",".join(CONTAINERS)}
    return av.open(file, mode="r", container_options=options)


def _build_packet_index(container: InputContainer) -> _PacketIndex:
    """Demux every packet, since headers can lack a frame count."""
    if not container.streams.video:
        raise UnreadableFileError("the file holds no video")
    stream, name = container.streams.video[0], container.format.name.partition(",")[0]
    if stream.codec_context is None:
        raise UnreadableFileError("the video's codec is not supported; save it as H.264")
    _check_frame_size(stream.codec_context.width, stream.codec_context.height)
    time_base = float(stream.time_base or 0)
    timestamps: list[int] = []
    keyframes, error_message = [], None
    max_timestamp, last_duration, packet_count = 0, 0, 0
    for packet in container.demux(stream):
        if packet_count % PACKETS_PER_REPORT == 0:
            report_progress("Reading the video", packet_count, stream.frames)
        packet_count += packet.size > 0
        error_message = DAMAGED_MESSAGE if packet.is_corrupt else error_message
        timestamp = packet.dts if packet.pts is None else packet.pts
        if timestamp is None or packet.is_discard or not packet.size:
            continue
        if not timestamps or timestamp >= max_timestamp:
            max_timestamp, last_duration = timestamp, packet.duration or 0
        elif packet.is_keyframe:  # frames are stored out of order, but never across a keyframe
            error_message = "the video is joined from parts whose times overlap; convert it to MP4"
        timestamps.append(timestamp)
        if packet.is_keyframe:
            keyframes.append(timestamp)
        if (timestamp - timestamps[0]) * time_base > MAX_VIDEO_SECONDS:
            raise UnreadableFileError(f"the video is longer than {MAX_VIDEO_SECONDS // 3600} hours")
    if not timestamps:
        raise UnreadableFileError("the video has no frames")
    if name in ("mov", "avi") and packet_count < sum(entry.size > 0 for entry in stream.index_entries):
        error_message = DAMAGED_MESSAGE
    timestamps.sort()
    gaps = np.diff(timestamps)
    last_duration = last_duration or (int(np.median(gaps)) if gaps.size else 0)
    durations = (np.append(gaps, last_duration) * time_base).tolist()
    frame_pixels = stream.codec_context.width * stream.codec_context.height
    return _PacketIndex(name, timestamps, sorted(keyframes), time_base, durations, error_message, frame_pixels)


def _decode_selected_frames(
    container: InputContainer, index: _PacketIndex, frame_numbers: list[int], require_complete: bool
) -> Iterator[Frame]:
    stream, timestamps = container.streams.video[0], index.timestamps
    decoded, position, decoded_pixels = _iter_decoded_frames(container), timestamps[0], 0

    def decode_frame_at(timestamp: int) -> av.VideoFrame | None:
        """Return None if the decoder yields fewer frames than packets, as at the end of some AVI files."""
        nonlocal decoded, position, decoded_pixels
        if (keyframe := index.find_seek_target(position, timestamp)) is not None:
            container.seek(keyframe, stream=stream)
            decoded = _iter_decoded_frames(container)
        for frame in decoded:
            report_progress("Finding faces in the video", bisect_left(timestamps, position), len(timestamps))
            decoded_pixels += frame.width * frame.height
            if decoded_pixels > 2 * MAX_DECODED_VIDEO_PIXELS:  # frames can be larger than the header declares
                raise UnreadableFileError(DAMAGED_MESSAGE)
            if require_complete and frame.is_corrupt:
                raise UnreadableFileError(DAMAGED_MESSAGE)
            position = timestamp if frame.pts is None else frame.pts
            if position >= timestamp:
                break
        else:
            frame = None
        if require_complete and abs(position - timestamp) * index.time_base > SAMPLE_INTERVAL:
            raise UnreadableFileError(DAMAGED_MESSAGE)
        return frame

    for number, repeats in groupby(frame_numbers):
        if (frame := decode_frame_at(timestamps[number])) is not None:
            image, aspect_scale = _convert_for_display(frame, float(stream.sample_aspect_ratio or 1))
            yield from (
                Frame(number, (timestamps[number] - timestamps[0]) * index.time_base, image, aspect_scale)
                for _ in repeats
            )
    if require_complete and position < timestamps[-1]:  # without declared lengths, only the last frame shows truncation
        decode_frame_at(timestamps[-1])


def _iter_decoded_frames(container: InputContainer) -> Iterator[av.VideoFrame]:
    """Decode the packets. An empty one with a timestamp repeats the last frame; one without ends the stream."""
    for packet in container.demux(container.streams.video[0]):
        if packet.size or packet.dts is packet.pts is None:
            yield from packet.decode()


def _convert_for_display(frame: av.VideoFrame, pixel_aspect: float) -> tuple[Image.Image, tuple[float, float]]:
    """Apply the pixel aspect ratio, transfer function and display matrix, which the decoder only reports."""
    _check_frame_size(frame.width, frame.height)
    # The converter's own threads would be missing in a forked process.
    if frame.color_trc in (HLG, PQ):
        signal = frame.to_ndarray(format="rgb48le", threads=1).astype(np.uint16, copy=False)
        image = apply_tone_mapping(signal, frame.color_trc, frame.color_primaries)
    else:
        image = frame.to_image(threads=1)
    pixel_aspect = min(max(pixel_aspect, 1 / MAX_PIXEL_ASPECT), MAX_PIXEL_ASPECT)
    x_scale, y_scale = max(pixel_aspect, 1), max(1 / pixel_aspect, 1)
    image = image.resize((round(image.width * x_scale), round(image.height * y_scale)), Image.Resampling.BICUBIC)
    # `frame.rotation` would report a mirror as a rotation by 180 degrees.
    matrix = frame.side_data.get("DISPLAYMATRIX")
    x_from_x, y_from_x, _, x_from_y, y_from_y = (
        np.frombuffer(bytes(matrix), np.int32)[:5] if matrix else (1, 0, 0, 0, 1)
    )
    if abs(y_from_x) > abs(x_from_x):
        image, x_scale, y_scale = image.transpose(Image.Transpose.TRANSPOSE), y_scale, x_scale
        x_from_x, y_from_y = x_from_y, y_from_x
    image = ImageOps.mirror(image) if x_from_x < 0 else image
    return ImageOps.flip(image) if y_from_y < 0 else image, (x_scale, y_scale)


def _check_frame_size(width: int, height: int) -> None:
    if width * height > MAX_VIDEO_PIXELS:
        raise UnreadableFileError("the video's frames are larger than 8K")
