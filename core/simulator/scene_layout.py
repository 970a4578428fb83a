"""The position and size of the face and of the camera frame in a simulated scene."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from spooflens.core.media.boxes import Box
from spooflens.core.media.image_quality import TIGHT_MARGIN
from spooflens.core.simulator.image_ops import sample_log_uniform

FACE_ASPECT = 0.8  # width / height of a detected face box

Bounds = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the canvas side."""


@dataclass(frozen=True)
class SceneLayout:
    """The geometry of a scene on a square canvas. All fields but `side` are fractions of the canvas side.

    Attributes:
        side: The canvas side in pixels.
        x: The horizontal center of the face.
        y: The vertical center of the face.
        face_size: The square root of the face box's area.
        width: The width of the camera frame, which is centered on the canvas.
        height: The height of the camera frame.
    """

    side: int
    x: float
    y: float
    face_size: float
    width: float = 1.0
    height: float = 1.0

    @property
    def margin(self) -> float:
        """The size of the frame, as a multiple of the face size."""
        return (self.width * self.height) ** 0.5 / self.face_size

    @property
    def is_close_up(self) -> bool:
        return self.margin < TIGHT_MARGIN

    @property
    def frame_box(self) -> Box:
        width, height = round(self.width * self.side), round(self.height * self.side)
        return Box((self.side - width) // 2, (self.side - height) // 2, width, height)

    @property
    def face_box(self) -> Box:
        """The face box, in pixel coordinates of the frame."""
        width, height = self.face_size * self.side * np.array([FACE_ASPECT**0.5, FACE_ASPECT**-0.5])
        left, top = (
            self.x * self.side - width / 2 - self.frame_box.x,
            self.y * self.side - height / 2 - self.frame_box.y,
        )
        return Box(round(left), round(top), round(width), round(height))

    def get_bounds_around_face(self, left: float, top: float, right: float, bottom: float) -> Bounds:
        """Return the bounds at these distances from the face's center, which are multiples of the face size."""
        return (
            self.x - left * self.face_size,
            self.y - top * self.face_size,
            self.x + right * self.face_size,
            self.y + bottom * self.face_size,
        )


def sample_centered_layout(rng: Generator, side: int, margin: float) -> SceneLayout:
    """Sample a layout whose face is near the center and measures `1 / margin` of the canvas."""
    return SceneLayout(side, rng.normal(0.5, 0.03), rng.normal(0.5, 0.04), 1 / margin)


def sample_layout(rng: Generator, side: int, close_up: bool) -> SceneLayout:
    """Sample a tight face crop if `close_up`, and otherwise a frame between a selfie and a distant person."""
    if close_up:
        aspect, margin = rng.choice([rng.uniform(0.68, 0.9), 1]), 0.85 + 0.6 * rng.random() ** 1.3
    else:
        aspect = rng.choice([4 / 3, 16 / 9, 1, 3 / 4, 9 / 16], p=[0.5, 0.12, 0.08, 0.2, 0.1])
        margin = sample_log_uniform(rng, TIGHT_MARGIN + 0.1, 7)
    width, height = min(aspect, 1), min(1 / aspect, 1)
    size = (width * height) ** 0.5 / margin
    max_offset_x, max_offset_y = max(width - size, 0.1) / 2, max(height - 1.3 * size, 0.1) / 2
    x, y = np.clip(rng.normal((0, -0.1), 0.35), -0.9, 0.9) * (max_offset_x, max_offset_y) + 0.5
    return SceneLayout(side, float(x), float(y), float(size), float(width), float(height))


def expand_bounds(bounds: Bounds, padding_x: float, padding_y: float) -> Bounds:
    """Return `bounds` with the given padding added to each side."""
    left, top, right, bottom = bounds
    return left - padding_x, top - padding_y, right + padding_x, bottom + padding_y
