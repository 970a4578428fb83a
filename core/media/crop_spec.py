"""Crop geometry: which region around a face a model receives, and at what size."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from PIL import Image

from spooflens.core.media.boxes import CROP_SIZE, DEFAULT_MARGIN, Box, Crop
from spooflens.core.media.resize import resize_like_opencv

CropShape = Literal["square", "wide", "box", "padded"]


@dataclass(frozen=True)
class CropSpec:
    """How a face is cropped and resized. Models trained here never use padding, which would look like a bezel."""

    margin: float = DEFAULT_MARGIN
    """The region's side, as a multiple of the face size."""
    shape: CropShape = "square"
    """How the region is fitted to the image.

    - `square` shrinks and shifts to stay inside the image.
    - `wide` stays centered, is clipped to the image, and is resized to a square.
    - `box` is Silent-Face's: it keeps the face box's aspect ratio, and shrinks and shifts.
    - `padded` is a centered square on the box's longer side, black outside the image.
    """
    size: int = CROP_SIZE
    """The crop's width in pixels, and its height unless `height` is set."""
    height: int | None = None
    """The height of a crop that is not square."""

    @property
    def output_size(self) -> tuple[int, int]:
        """The crop's width and height."""
        return self.size, self.height or self.size

    @property
    def uses_opencv_resize(self) -> bool:
        """Whether to resize from full resolution without antialiasing, as the models with these shapes expect."""
        return self.shape in ("box", "padded")

    @property
    def name(self) -> str:
        """The identifier in file names and cache keys, such as `2.7`, `wide7` or `box4x80`."""
        sides = self.output_size if self.height else [self.size] * (self.size != CROP_SIZE)
        return "x".join([f"{self.shape.removeprefix('square')}{self.margin:g}", *map(str, sides)])

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Parse a `name`."""
        shape, margin, size, height = re.findall(r"([a-z]*)([\d.]+)x?(\d*)x?(\d*)", name)[0]
        return cls(float(margin), shape or "square", int(size or CROP_SIZE), int(height) if height else None)

    def compute_region(self, face_box: Box, image_size: tuple[int, int]) -> Box:
        """Return the region to crop around `face_box`, in an image of `image_size`."""
        return _REGION_FUNCTIONS[self.shape](face_box, image_size, self.margin)

    def crop(self, image: Image.Image, face_box: Box) -> Crop:
        """Crop and resize the region around `face_box` in the upright RGB `image`."""
        return self.resize(self.compute_region(face_box, image.size).crop_image(image))

    def resize(self, region: Image.Image) -> Crop:
        """Resize an already cropped region to `output_size`."""
        if self.uses_opencv_resize:
            return resize_like_opencv(np.asarray(region), *self.output_size)
        return np.array(region.resize(self.output_size, Image.Resampling.BICUBIC))

    def map_box_to_crop(self, face_box: Box, image_size: tuple[int, int]) -> Box:
        """Convert `face_box` from image coordinates to the coordinates of its crop."""
        region = self.compute_region(face_box, image_size)
        shifted_box = face_box._replace(x=face_box.x - region.x, y=face_box.y - region.y)
        factors = (self.size / region.width, self.output_size[1] / region.height) * 2
        return Box(*(round(value * factor) for value, factor in zip(shifted_box, factors, strict=True)))


SQUARE_CROP = CropSpec()


def _compute_square_region(face_box: Box, image_size: tuple[int, int], margin: float) -> Box:
    x, y, side, _ = _center_square(face_box, max(min(round(margin * face_box.area**0.5), *image_size), 1))
    return Box(min(max(x, 0), image_size[0] - side), min(max(y, 0), image_size[1] - side), side, side)


def _compute_wide_region(face_box: Box, image_size: tuple[int, int], margin: float) -> Box:
    return _center_square(face_box, max(round(margin * face_box.area**0.5), 1)).clip(image_size)


def _compute_box_region(face_box: Box, image_size: tuple[int, int], margin: float) -> Box:
    margin = min(margin, (image_size[0] - 1) / max(face_box.width, 1), (image_size[1] - 1) / max(face_box.height, 1))

    def compute_span(start: int, length: int, limit: int) -> tuple[int, int]:
        """Return the start and length along one axis, counting both end pixels."""
        center, radius, last = start + length / 2, length * margin / 2, limit - 1
        low, high = center - radius, center + radius
        if low < 0:
            low, high = 0, high - low
        if high > last:
            low, high = low - (high - last), last
        return int(low), int(high) - int(low) + 1

    (x, width), (y, height) = (
        compute_span(face_box.x, face_box.width, image_size[0]),
        compute_span(face_box.y, face_box.height, image_size[1]),
    )
    return Box(x, y, width, height)


def _compute_padded_region(face_box: Box, _: tuple[int, int], margin: float) -> Box:
    side = max(face_box.width, face_box.height) * margin
    x, y = int(face_box.x + face_box.width / 2 - side / 2), int(face_box.y + face_box.height / 2 - side / 2)
    return Box(x, y, max(int(side), 1), max(int(side), 1))


def _center_square(face_box: Box, side: int) -> Box:
    return Box(
        round(face_box.x + (face_box.width - side) / 2), round(face_box.y + (face_box.height - side) / 2), side, side
    )


_REGION_FUNCTIONS = {
    "square": _compute_square_region,
    "wide": _compute_wide_region,
    "box": _compute_box_region,
    "padded": _compute_padded_region,
}
