"""Detection and removal of edits around a camera image: letterbox bars, borders, round masks and untagged rotations.

Bars look like a bezel to a model, so they are removed, but a real bezel must be retained. A photographed bezel has
sensor noise and a blurred edge, and is never aligned with the pixel grid on two opposite sides at once.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spooflens.core.media.boxes import Box

UNIFORM_TOLERANCE, MIN_EDGE_CONTRAST, RINGING_TOLERANCE = (
    4,
    12,
    40,
)  # distances from the bar's color, in 8-bit levels
RINGING_WIDTH = 23  # the diagonal of a JPEG block
BLEED_PIXELS = 2  # pixels inside an edge that resizing and compression mix with the bar
SAMPLES_PER_LINE = 200
MIN_STRAIGHT_EDGE_FRACTION, MIN_ROUND_EDGE_FRACTION = (
    0.5,
    0.2,
)  # rooms have straight edges, but no centered circles
MIN_SIDE = 48
MAX_NESTED_BORDERS = 2  # such as bars inside a border


@dataclass(frozen=True)
class BorderCrop:
    """The transform that removes an image's border and sets it upright.

    Attributes:
        content: The region inside the border, in the original image.
        is_round: Whether the content has a circular mask, whose corners are then filled.
    """

    content: Box
    is_round: bool = False
    rotation_degrees: int = 0
    """The counterclockwise rotation that sets the faces upright: 0, 90, 180 or 270."""

    @property
    def size(self) -> tuple[int, int]:
        """The width and height of the result of `apply`."""
        return (
            (self.content.height, self.content.width)
            if self.rotation_degrees % 180
            else (self.content.width, self.content.height)
        )

    def rescale(self, old_size: tuple[int, int], new_size: tuple[int, int]) -> Self:
        """Return the equivalent transform for the image resized from `old_size` to `new_size`."""
        coordinates = zip(self.content.corners, old_size * 2, new_size * 2, strict=True)
        left, top, right, bottom = (round(coordinate * after / before) for coordinate, before, after in coordinates)
        return replace(self, content=Box(left, top, right - left, bottom - top))

    def apply(self, image: Image.Image) -> Image.Image:
        """Crop `image` to the content, fill the corners of a round mask, and rotate it."""
        if self.content != (0, 0, *image.size):
            image = self.content.crop_image(image)
        if self.is_round:
            image = _fill_corners(image)
        return image.rotate(self.rotation_degrees, expand=True) if self.rotation_degrees else image

    def to_cropped(self, box: Box) -> Box:
        """Convert a box from the original image to the result of `apply`."""
        left, top, width, height = self.content
        return box._replace(x=box.x - left, y=box.y - top).rotate(self.rotation_degrees, (width, height))

    def to_original(self, box: Box) -> Box:
        """Convert a box from the result of `apply` to the original image."""
        box = box.rotate(-self.rotation_degrees, self.size)
        return box._replace(x=box.x + self.content.x, y=box.y + self.content.y)


def remove_border(image: Image.Image, face_box: Box, rotation_degrees: int = 0) -> tuple[Image.Image, Box]:
    """Return `image` without its border and rotated upright, and `face_box` in that image."""
    border_crop = replace(detect_border_around(image, face_box), rotation_degrees=rotation_degrees)
    return border_crop.apply(image), border_crop.to_cropped(face_box)


def detect_border_around(image: Image.Image, face_box: Box) -> BorderCrop:
    """Detect the border, given a known face. Nothing is cropped if most of `face_box` would lie in the border."""
    border_crop = detect_border(image)
    return (
        border_crop
        if 2 * face_box.compute_intersection_area(border_crop.content) >= face_box.area
        else BorderCrop(Box(0, 0, *image.size))
    )


def detect_border(image: Image.Image) -> BorderCrop:
    """Detect the bars, border or round mask of an RGB image. Without any, the content is the full image."""
    content = Box(0, 0, *image.size)
    for _ in range(MAX_NESTED_BORDERS):
        left, top, right, bottom = content.corners
        corners = np.array([image.getpixel((x, y)) for x in (left, right - 1) for y in (top, bottom - 1)])
        if min(content.width, content.height) < MIN_SIDE or np.ptp(corners, axis=0).max() > 2 * UNIFORM_TOLERANCE:
            break
        pixels, color = np.asarray(image)[top:bottom, left:right], np.median(corners, axis=0).astype(np.int16)
        if circle := _find_circle(pixels, color):
            return BorderCrop(BorderCrop(content).to_original(circle), is_round=True)
        (x, width), (y, height) = _find_content_span(pixels.swapaxes(0, 1), color), _find_content_span(pixels, color)
        if min(width, height) < MIN_SIDE or (width, height) == content[2:]:
            break
        content = Box(left + x, top + y, width, height)
    return BorderCrop(content)


def _find_content_span(lines: NDArray, color: NDArray) -> tuple[int, int]:
    """Return the first content line and the line count.

    One sharp edge suffices if the opposite side is uniform over the same width, as with a white bar by a white wall.
    """
    distances = _compute_color_distances(lines[:, :: max(lines.shape[1] // SAMPLES_PER_LINE, 1)], color)
    distances = distances[:, distances.max(axis=0) > MIN_EDGE_CONTRAST]  # exclude the bars of the other two sides
    first, last = _measure_bar_width(distances), _measure_bar_width(distances[::-1])
    if not (first and last):
        width = first or last
        first = last = width if _is_uniform(distances[::-1][:width]) and _is_uniform(distances[:width]) else 0
    bleed = BLEED_PIXELS if first else 0
    return first + bleed, len(lines) - first - last - 2 * bleed


def _find_circle(pixels: NDArray, color: NDArray) -> Box | None:
    """Return the bounding square of a centered circle outside which the image is uniform."""
    height, width = pixels.shape[:2]
    radii, angles = np.arange(int(np.hypot(width, height) / 2), 0, -1), np.linspace(0, 2 * np.pi, SAMPLES_PER_LINE)
    x = np.floor(width / 2 + np.outer(radii, np.cos(angles))).astype(int)
    y = np.floor(height / 2 + np.outer(radii, np.sin(angles))).astype(int)
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    bar_width = _measure_bar_width(
        _compute_color_distances(pixels[y * inside, x * inside], color) * inside, MIN_ROUND_EDGE_FRACTION
    )
    if not bar_width or not MIN_SIDE <= 2 * radii[bar_width] <= min(width, height) + 2 * BLEED_PIXELS:
        return None
    side = min(2 * int(radii[bar_width]), width, height) - 2 * BLEED_PIXELS
    return Box((width - side) // 2, (height - side) // 2, side, side)


def _compute_color_distances(pixels: NDArray, color: NDArray) -> NDArray:
    red, green, blue = np.moveaxis(np.abs(pixels - color), -1, 0)
    return np.maximum(np.maximum(red, green), blue)


def _measure_bar_width(distances: NDArray, min_fraction: float = MIN_STRAIGHT_EDGE_FRACTION) -> int:
    """Count the uniform lines before a sharp edge that spans `min_fraction` of their length, or return 0."""
    edge = int(np.argmax((distances > MIN_EDGE_CONTRAST).sum(axis=1) > min_fraction * distances.shape[1]))
    if not 2 <= edge < len(distances) - 8 or not _is_uniform(distances[:edge]):
        return 0
    typical = np.quantile(distances[edge - 2 : edge + 8], 1 - min_fraction, axis=1)
    steps = typical[3:] - typical[:-3]  # chroma subsampling widens the edge of a colored bar
    return edge + int(steps[:5].argmax()) if steps[:5].max() >= 0.7 * typical.max() else 0


def _is_uniform(distances: NDArray) -> bool:
    """Return whether a bar's lines, ordered from the outside in, are uniform. The last ones may contain the edge."""
    outer_lines, ringing_lines = distances[: max(len(distances) - RINGING_WIDTH, 0)], distances[: -BLEED_PIXELS - 1]
    return not (outer_lines > UNIFORM_TOLERANCE).any() and bool(
        ((ringing_lines > RINGING_TOLERANCE).sum(axis=1) <= distances.shape[1] / 50).all()
    )


def _fill_corners(image: Image.Image) -> Image.Image:
    """Fill the corners by reflection, which adds no edge and retains the noise. Cropping could lose a bezel."""
    pixels, (width, height) = np.array(image), image.size
    y_grid, x_grid = (np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width))
    distance = np.hypot(y_grid[:, None], x_grid)
    rows, columns = np.nonzero(distance > 1)
    factor = 2 / distance[rows, columns] - 1
    y, x = (y_grid[rows] * factor + 1) * (height - 1) / 2, (x_grid[columns] * factor + 1) * (width - 1) / 2
    pixels[rows, columns] = pixels[y.round().astype(int), x.round().astype(int)]
    return Image.fromarray(pixels)
