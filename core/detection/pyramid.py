"""An image pyramid packed into one gray canvas."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SCALE_STEP = 0.5**0.5  # every second level halves the size, so it can use the fast `Image.reduce`
GRAY = (128, 128, 128)


def build_pyramid_canvas(
    image: Image.Image, scale: float, min_side: int, border: int
) -> tuple[Image.Image, NDArray, NDArray]:
    """Build an image pyramid, and pack its levels into one image.

    Args:
        image: The RGB image.
        scale: The scale of the first level.
        min_side: The minimum side of a level, in pixels.
        border: The gray padding around each level, in pixels.

    Returns:
        The canvas, each level's corners on it [L, 4], and each level's scale [L].
    """
    levels: list[Image.Image] = []
    while not levels or min(image.size) * scale * SCALE_STEP ** len(levels) >= min_side:
        if len(levels) < 2:
            width, height = (max(round(side * scale * SCALE_STEP ** len(levels)), min_side) for side in image.size)
            levels.append((levels or [image])[0].resize((width, height), Image.Resampling.HAMMING))
        else:
            levels.append(levels[-2].reduce(2))
    positions, size = _pack_tiles([(level.width + 2 * border, level.height + 2 * border) for level in levels])
    canvas, corners = Image.new("RGB", size, GRAY), []
    for level, (left, top) in zip(levels, positions, strict=True):
        corners.append((left + border, top + border, left + border + level.width, top + border + level.height))
        canvas.paste(level, corners[-1])
    return canvas, np.array(corners, np.float32), scale * SCALE_STEP ** np.arange(len(levels), dtype=np.float32)


def _pack_tiles(sizes: list[tuple[int, int]]) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Return the positions of tiles of decreasing size under first-fit shelf packing, and the canvas size."""
    sizes = [(width + width % 2, height + height % 2) for width, height in sizes]  # windows start at even pixels
    canvas_width, canvas_height, positions = sizes[0][0], 0, []
    shelf_widths: dict[int, int] = {}  # the used width, by the shelf's top coordinate
    for width, height in sizes:
        top = next((top for top, left in shelf_widths.items() if left + width <= canvas_width), canvas_height)
        positions.append((shelf_widths.get(top, 0), top))
        shelf_widths[top], canvas_height = positions[-1][0] + width, max(canvas_height, top + height)
    return positions, (canvas_width, canvas_height)
