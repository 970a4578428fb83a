"""The simulated camera."""

import numpy as np

from spooflens.core.simulator.cameras import Camera


def test_camera_preserves_channel_order():
    scene = np.full((64, 64, 3), 0.5, np.float32)
    red, green, blue = Camera(warmth=0.2).capture(scene, np.random.default_rng(0)).mean(axis=(0, 1))
    assert red > green + 15 > blue + 30
