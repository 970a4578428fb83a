"""One frame reader for videos and animated images."""

from collections.abc import Iterable, Iterator
from functools import partial

from spooflens.core.media.image_io import NotAnImageError, list_pages, open_image
from spooflens.core.media.sources import MediaSource, open_source
from spooflens.core.media.video.animations import read_animation_frames
from spooflens.core.media.video.container_integrity import check_complete
from spooflens.core.media.video.decoder import read_video_frames
from spooflens.core.media.video.frame_sampling import AUTO_FRAME_COUNT, Frame, FrameSelector, sample_frames
from spooflens.core.media.video.mjpeg import is_mjpeg_stream


def is_video_file(source: MediaSource) -> bool:
    """Return whether `source` has several frames. A non-image counts as a video, for the decoder to validate."""
    with open_source(source) as file:
        if file.read(4) == b"GIF8":  # an animation truncated after its first frame looks like a photo
            check_complete(file, "gif")
        if is_mjpeg_stream(file):
            return True
        try:
            with open_image(file) as image:
                return len(list_pages(image)) > 1
        except NotAnImageError:
            return True


def read_frames(source: MediaSource, frame_count: int = AUTO_FRAME_COUNT) -> Iterator[Frame]:
    """Yield frames sampled evenly in time. Damage may be found late, so read all of them before giving a verdict.

    Args:
        source: A video or an animated image.
        frame_count: The maximum number of frames. With `AUTO_FRAME_COUNT`, it depends on the duration.

    Raises:
        UnreadableFileError: The file is unsupported, damaged or exceeds a limit.
    """
    return _read_selected_frames(source, partial(sample_frames, frame_count=frame_count), require_complete=True)


def read_frames_at(source: MediaSource, indices: Iterable[int]) -> Iterator[Frame]:
    """Yield the frames at `indices`, in ascending order, omitting those past the end."""
    return _read_selected_frames(source, lambda _: sorted(set(indices)), require_complete=False)


def _read_selected_frames(source: MediaSource, select_frames: FrameSelector, require_complete: bool) -> Iterator[Frame]:
    with open_source(source) as file:
        if is_mjpeg_stream(file):
            yield from read_video_frames(file, select_frames, require_complete, is_mjpeg=True)
            return
        try:
            yield from read_animation_frames(file, select_frames)
        except NotAnImageError:
            yield from read_video_frames(file, select_frames, require_complete)
