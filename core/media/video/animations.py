"""Image files that are read as videos: animated GIF, PNG, WebP and AVIF, and multipage TIFF."""

from collections.abc import Iterator
from itertools import accumulate
from typing import IO

from PIL import Image

from spooflens.core.media.image_io import PIXEL_BUDGET, convert_to_upright_srgb, list_pages, open_image
from spooflens.core.media.video.frame_sampling import SAMPLE_INTERVAL, Frame, FrameSelector
from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.limits import MAX_ANIMATION_PIXELS, MAX_VIDEO_PIXELS
from spooflens.core.utils.progress import report_progress

DEFAULT_DELAY_MS = 100  # browsers substitute this for a delay of 10 ms or less


def read_animation_frames(file: IO[bytes], select_frames: FrameSelector) -> Iterator[Frame]:
    """Yield the frames that `select_frames` selects.

    A first pass decodes every frame, to detect damage and because some formats report delays only after decoding.

    Raises:
        NotAnImageError: `file` is not an image.
        UnreadableFileError: The file is damaged or exceeds a limit.
    """
    with open_image(file) as image:
        pages, pixel_count = list_pages(image), 0
        durations: list[float] = []
        for page in pages:
            report_progress("Reading the animation", len(durations), len(pages))
            image.seek(page)
            if (area := image.width * image.height) > MAX_VIDEO_PIXELS:
                raise UnreadableFileError("the animation's frames are larger than 8K")
            if pixel_count + area * (len(pages) - len(durations)) > MAX_ANIMATION_PIXELS:
                raise UnreadableFileError(f"the frames add up to more than {MAX_ANIMATION_PIXELS // 10**9} gigapixels")
            pixel_count += area
            image.load()
            durations.append(_get_frame_duration(image))
    start_times = [0.0, *accumulate(durations)]
    with open_image(file) as image:
        for index in select_frames(durations):
            report_progress("Finding faces in the animation", index, len(pages))
            if index < len(pages):
                image.seek(pages[index])
                with PIXEL_BUDGET.acquire(image.width * image.height):
                    frame = Frame(index, start_times[index], convert_to_upright_srgb(image))
                yield frame


def _get_frame_duration(image: Image.Image) -> float:
    if image.format == "TIFF":  # pages have no duration; this one ensures that each is sampled
        return SAMPLE_INTERVAL
    delay = image.info.get("duration", 0)
    return (delay if delay > 10 else DEFAULT_DELAY_MS) / 1000
