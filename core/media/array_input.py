"""Validation and conversion of in-memory inputs: arrays, PIL images and boxes."""

from typing import Any

import numpy as np
from PIL import Image

from spooflens.core.media.boxes import Box
from spooflens.core.media.image_io import DECODER_ERRORS, convert_to_upright_srgb
from spooflens.core.utils.errors import UnreadableFileError, UsageError
from spooflens.core.utils.limits import MAX_PIXELS

Pixels = Image.Image | np.ndarray

MAX_BOX_ASPECT_RATIO = 4  # allows for a face that is clipped by the image's edge


def convert_to_image(pixels: Pixels, bgr: bool = False) -> Image.Image:
    """Convert an array or a PIL image to the upright sRGB image that reading its file would give.

    Args:
        pixels: A PIL image, or a uint8 array with 1, 3 or 4 channels. It is not modified.
        bgr: Whether an array is in BGR order.

    Raises:
        UsageError: The array has an unsupported dtype or shape.
        UnreadableFileError: The image is empty, too large or cannot be decoded.
    """
    image = _convert_array(pixels, bgr) if isinstance(pixels, np.ndarray) else pixels
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise UnreadableFileError(f"the image is empty, or has more than {MAX_PIXELS // 10**6} megapixels")
    if isinstance(pixels, np.ndarray) and image.mode == "RGB":
        return image
    try:
        return convert_to_upright_srgb(image)
    except (*DECODER_ERRORS, AssertionError) as error:  # Pillow asserts that an image's file is still open
        raise UnreadableFileError(f"the image is damaged or cut short, or its file is closed ({error})") from error


def _convert_array(array: np.ndarray, bgr: bool) -> Image.Image:
    if array.dtype != np.uint8:
        raise UsageError(f"the array has dtype {array.dtype}; give uint8, with values from 0 to 255")
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise UsageError(f"the array has the shape {array.shape}; give one image as (height, width, 3)")
    image = Image.fromarray(array)
    if bgr and array.ndim == 3:
        blue, green, red, *alpha = image.split()
        return Image.merge(image.mode, (red, green, blue, *alpha))
    return image


def parse_box(values: Any) -> Box:
    """Round x, y, width and height, of any numeric type, to a `Box`.

    Raises:
        UsageError: `values` is not four numbers, or the box is empty or too narrow.
    """
    try:
        box = Box(*(round(float(value)) for value in values))
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"a box is four numbers, x, y, width and height, not {values!r:.60}") from None
    if min(box.width, box.height) < 2:
        raise UsageError(f"the box {list(box)} is empty; give x, y, width and height in pixels, not in fractions")
    if max(box.width, box.height) > MAX_BOX_ASPECT_RATIO * min(box.width, box.height):
        raise UsageError(f"the box {list(box)} is too narrow for a face; give x, y, width and height")
    return box
