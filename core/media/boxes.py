"""Face boxes and the crop array type."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

CROP_SIZE = 256
DEFAULT_MARGIN = 2.7  # wide enough to show a bezel, a paper's edge or the hand that holds it

Crop = NDArray[np.uint8]
"""An RGB array [height, width, 3]: one face, cropped by one `CropSpec`."""


class Box(NamedTuple):
    """A rectangle in pixels, with its origin at the top left."""

    x: int
    y: int
    width: int
    height: int

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def corners(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom."""
        return self.x, self.y, self.x + self.width, self.y + self.height

    def scale(self, factor: float) -> "Box":
        """Multiply all four values by `factor`, and round them."""
        return Box(*(round(value * factor) for value in self))

    def rotate(self, degrees: int, image_size: tuple[int, int]) -> "Box":
        """Return this box after its image, of `image_size`, is rotated counterclockwise by a multiple of 90 degrees."""
        box = self
        for _ in range(degrees // 90 % 4):
            box, image_size = (
                Box(box.y, image_size[0] - box.x - box.width, box.height, box.width),
                (image_size[1], image_size[0]),
            )
        return box

    def crop_image(self, image: Image.Image) -> Image.Image:
        """Copy this region of an RGB image, with black outside the image.

        Unlike `Image.crop`, this does not apply Pillow's process-wide pixel limit, which is below `MAX_PIXELS`.
        """
        region = Image.new(image.mode, (self.width, self.height))
        region.paste(image, (-self.x, -self.y))
        return region

    def compute_intersection_area(self, other: "Box") -> int:
        """Return the area that both boxes cover."""
        width = min(self.x + self.width, other.x + other.width) - max(self.x, other.x)
        height = min(self.y + self.height, other.y + other.height) - max(self.y, other.y)
        return max(width, 0) * max(height, 0)

    def compute_iou(self, other: "Box") -> float:
        """Return the intersection over union of the two boxes."""
        return self.compute_intersection_area(other) / max(
            self.area + other.area - self.compute_intersection_area(other), 1
        )

    def clip(self, image_size: tuple[int, int]) -> "Box":
        """Clip the box to an image. A box outside the image becomes the nearest pixel."""
        left, top, right, bottom = self.corners
        left, top = min(max(left, 0), image_size[0] - 1), min(max(top, 0), image_size[1] - 1)
        return Box(left, top, max(min(right, image_size[0]) - left, 1), max(min(bottom, image_size[1]) - top, 1))
