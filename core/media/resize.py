"""A bit-exact port of OpenCV's default resize, which most external anti-spoofing models were trained with."""

import numpy as np
from numpy.typing import NDArray

FIXED_POINT_SCALE = 2048  # OpenCV's interpolation weights are fixed-point numbers


def resize_like_opencv(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Resize an image [H, W, C] as `cv2.resize` does with `INTER_LINEAR`, which has no antialiasing."""
    rows, row_weights = _find_neighbors(pixels.shape[0], height)
    columns, column_weights = _find_neighbors(pixels.shape[1], width)
    horizontal = (pixels[rows][:, :, columns] * column_weights[:, :, None]).sum(axis=2) >> 4
    return ((((horizontal * row_weights[:, :, None, None]) >> 16).sum(axis=0) + 2) >> 2).astype(np.uint8)


def _find_neighbors(old_length: int, new_length: int) -> tuple[NDArray[np.integer], NDArray[np.integer]]:
    """Return the indices and weights, both [2, new_length], of the two source pixels of each output pixel."""
    positions = ((np.arange(new_length) + 0.5) * (old_length / new_length) - 0.5).astype(np.float32)
    lower = np.floor(positions)
    weights = np.rint(np.stack([1 - (positions - lower), positions - lower]) * FIXED_POINT_SCALE).astype(np.int32)
    return np.stack([lower, lower + 1]).astype(int).clip(0, old_length - 1), weights
