"""Decoding of image files to upright 8-bit sRGB."""

import struct
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from spooflens.core.media.boxes import Box
from spooflens.core.media.color import attach_code_points, convert_to_srgb
from spooflens.core.media.pixel_budget import PixelBudget
from spooflens.core.media.sources import MediaSource, get_file_size, open_source
from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.limits import MAX_ANIMATION_FRAMES, MAX_IMAGE_BYTES, MAX_PIXELS

FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF", "GIF", "PPM", "JPEG2000")
ANIMATED_FORMATS = ("PNG", "WEBP", "AVIF", "GIF", "TIFF")  # extra JPEG and HEIF images are previews and maps
SIDEWAYS_ORIENTATIONS = {5, 6, 7, 8}
HUGE_PIXELS = 50_000_000  # a larger image is converted and reduced in strips, to avoid a full-size copy
STRIP_PIXELS = 2_000_000
PIXEL_BUDGET = PixelBudget(100_000_000)
TOO_MANY_PIXELS_MESSAGE = f"the image has more than {MAX_PIXELS // 10**6} megapixels"
_PIXEL_LIMIT_LOCK = threading.Lock()
DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, struct.error)

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# glibc keeps freed blocks of up to 32 MiB for the thread that used them, so each thread would retain a full image.
Image.core.set_block_size(64 << 20)


class NotAnImageError(UnreadableFileError):
    """The content matches none of the image `FORMATS`."""


@dataclass(frozen=True)
class DecodedImage:
    """An upright sRGB image, possibly reduced, with the size of its original."""

    image: Image.Image
    original_size: tuple[int, int]
    """The width and height of the upright original."""

    @property
    def scale(self) -> float:
        """The width of `image` divided by that of the original."""
        return self.image.width / self.original_size[0]


def read_image(source: MediaSource, min_side: int | None = None) -> DecodedImage:
    """Decode an image. The format is detected from the content, not from the file name.

    Args:
        source: The image file.
        min_side: If set, a large image may be reduced, as long as its longer side stays at least this long.

    Raises:
        UnreadableFileError: The file is missing, damaged, too large or not an image.
    """
    with _open_first_page(source) as image:
        width, height = image.size
        if min_side and image.format != "JPEG2000" and (factor := max(width, height) // min_side) > 1:
            image.draft(None, (max(width // factor, 1), max(height // factor, 1)))
        # The TIFF reader applies the orientation itself, and reports its upright size from the start.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in SIDEWAYS_ORIENTATIONS:
            width, height = height, width
        ImageOps.exif_transpose(image, in_place=True)
        if image.width * image.height > HUGE_PIXELS:
            return DecodedImage(_convert_in_strips(image, Box(0, 0, *image.size), min_side), (width, height))
        return DecodedImage(convert_to_srgb(image), (width, height))


def read_regions(source: MediaSource, regions: Sequence[Box], min_side: int) -> list[Image.Image]:
    """Decode regions of an image that is too large to copy.

    Args:
        source: The image file.
        regions: The regions, in pixels of the upright image.
        min_side: Each region is reduced, as long as its longer side stays at least this long.
    """
    with _open_first_page(source) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return [_convert_in_strips(image, region, min_side) for region in regions]


def count_pixels(source: MediaSource) -> int:
    """Return the pixel count that the image's header declares."""
    with open_source(source) as file, open_image(file) as image:
        return image.width * image.height


@contextmanager
def open_image(file: IO[bytes]) -> Iterator[Image.Image]:
    """Open an image without decoding it, and check it against the size limits.

    Raises:
        NotAnImageError: `file` is not an image.
        UnreadableFileError: A limit is exceeded, or a decoder fails inside the block.
    """
    try:
        size = get_file_size(file)
        with _identify_image(file) as image:
            _check_pixel_limit(image)
            if size > MAX_IMAGE_BYTES:
                raise UnreadableFileError(f"the image is larger than {MAX_IMAGE_BYTES >> 30} GiB")
            attach_code_points(image, file)
            yield image
    except UnidentifiedImageError:
        raise NotAnImageError("not an image") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableFileError(f"the image is above Pillow's MAX_IMAGE_PIXELS ({error})") from None
    except DECODER_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"the image is damaged or cut short ({error})"
        raise UnreadableFileError(" ".join(cause.split())) from error


def list_pages(image: Image.Image) -> list[int]:
    """Return the indices of the frames or pages that a viewer shows. A file with several is treated as a video."""
    if image.format not in ANIMATED_FORMATS:
        return [image.tell()]
    if (frame_count := getattr(image, "n_frames", 1)) > MAX_ANIMATION_FRAMES:
        raise UnreadableFileError(f"the image has more than {MAX_ANIMATION_FRAMES:,} frames")
    return [page for page in range(frame_count) if image.format != "TIFF" or _is_tiff_page(image, page)] or [0]


def convert_to_upright_srgb(image: Image.Image) -> Image.Image:
    """Return an upright sRGB copy of the current frame, without affecting the decoding of the next one."""
    return convert_to_srgb(ImageOps.exif_transpose(image))


def _identify_image(file: IO[bytes]) -> Image.Image:
    """Parse the header of an image of up to `MAX_PIXELS`.

    Pillow's own limit is below a 200-megapixel phone photo, and cannot be set per call. It belongs to the host
    program, so it is raised only for a file that exceeds it, and only while that file's header is parsed.
    """
    with suppress(Image.DecompressionBombError, Image.DecompressionBombWarning):
        return Image.open(file, formats=FORMATS)
    with _PIXEL_LIMIT_LOCK:
        host_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                return Image.open(file, formats=FORMATS)
        except Image.DecompressionBombError:
            raise UnreadableFileError(TOO_MANY_PIXELS_MESSAGE) from None
        finally:
            Image.MAX_IMAGE_PIXELS = host_limit


def _is_tiff_page(image: Image.Image, page: int) -> bool:
    """Return whether `page` is a real page rather than a preview, a mask or a depth map."""
    image.seek(page)
    tags = image.getexif()
    return tags.get(ExifTags.Base.NewSubfileType, 0) in (0, 2) and tags.get(ExifTags.Base.SubfileType) != 2


@contextmanager
def _open_first_page(source: MediaSource) -> Iterator[Image.Image]:
    with open_source(source) as file, open_image(file) as image:
        if image.format == "TIFF":
            image.seek(list_pages(image)[0])
            _check_pixel_limit(image)
        with PIXEL_BUDGET.acquire(image.width * image.height):
            yield image


def _check_pixel_limit(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableFileError(TOO_MANY_PIXELS_MESSAGE)


def _convert_in_strips(image: Image.Image, region: Box, min_side: int | None) -> Image.Image:
    factor = max(max(region.width, region.height) // min_side, 1) if min_side else 1
    strip_rows = factor * max(STRIP_PIXELS // (region.width * factor), 1)
    reduced = Image.new("RGB", (-(-region.width // factor), -(-region.height // factor)))
    for top in range(0, region.height, strip_rows):
        strip = region._replace(y=region.y + top, height=min(strip_rows, region.height - top))
        reduced.paste(convert_to_srgb(image.crop(strip.corners)).reduce(factor), (0, top // factor))
    return reduced
