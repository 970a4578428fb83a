"""Resize a vision transformer's position embeddings to another patch grid, without torch."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def resize_position_embeddings(embeddings: NDArray[np.float32], grid_size: int) -> NDArray[np.float32]:
    """Interpolate [1 + N², C] to [1 + grid_size², C] bicubically. The first row, the class token's, is unchanged."""
    old_grid_size = round((len(embeddings) - 1) ** 0.5)
    weights = np.asarray(
        Image.fromarray(np.eye(old_grid_size, dtype=np.float32)).resize(
            (old_grid_size, grid_size), Image.Resampling.BICUBIC
        )
    )
    return np.concatenate([embeddings[:1], np.kron(weights, weights) @ embeddings[1:]])
