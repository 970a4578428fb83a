"""Simulated hands, which rest at a live person's chin or hold an attack carrier."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from spooflens.core.simulator.image_ops import Pixels, apply_gains, blur, composite, to_float32, to_rgb
from spooflens.core.simulator.scene_layout import Bounds

Limb = tuple[ArrayLike, ArrayLike, float]
"""A line segment: its two end points and its thickness, as fractions of the canvas side."""


def draw_limbs(scene: Pixels, limbs: list[Limb], skin: Pixels) -> Pixels:
    """Return `scene` with `limbs` drawn as shaded lines of the color `skin`."""
    if not limbs:
        return scene
    side = len(scene)
    shade, opacity = np.zeros((2, side, side), np.uint8)
    for first, last, thickness in limbs:
        start, end = (np.multiply(point, side).astype(int).tolist() for point in (first, last))
        cv2.line(opacity, start, end, 255, max(round(thickness * side), 1))
        for width_fraction, brightness in ((1, 110), (0.8, 200), (0.45, 255)):
            cv2.line(shade, start, end, brightness, max(round(thickness * side * width_fraction), 1))
    min_thickness = min(thickness for *_, thickness in limbs)
    hand = apply_gains(to_rgb(0.15 + 0.85 * blur(to_float32(shade), 20 * min_thickness)), skin)
    return composite(scene, hand, blur(to_float32(opacity), 1))


def sample_reaching_hand(tip: tuple[float, float], heading: float, finger_width: float, rng: Generator) -> list[Limb]:
    """Sample a palm and one to four fingers that point along `heading` (radians) and end near `tip`."""
    heading += rng.normal(0, 0.4)
    forward = np.array([np.cos(heading), np.sin(heading)]) * finger_width
    sideways = np.array([-forward[1], forward[0]])
    start, count = np.array(tip), rng.integers(1, 5)
    limbs: list[Limb] = [(start - 3.5 * forward, start - 9 * forward + (0, 6 * finger_width), 3.4 * finger_width)]
    for finger_index in np.arange(count) - (count - 1) / 2:
        end = start + finger_index * sideways + rng.uniform(-0.3, 0.7) * forward
        limbs.append((end, end - 3 * forward + rng.normal(0, 0.25) * sideways, finger_width))
    return limbs


def sample_edge_grip(bounds: Bounds, finger_width: float, rng: Generator) -> list[Limb]:
    """Sample hands that hold a sheet or a tablet by its edges."""
    left, top, right, bottom = bounds
    height = top + (bottom - top) * rng.uniform(0.35, 0.95)
    grips = [((left, height), 0.0), ((right, height), np.pi), ((rng.uniform(left, right), bottom), -np.pi / 2)]
    return [
        limb
        for tip, heading in grips
        if rng.random() < 0.55
        for limb in sample_reaching_hand(tip, heading, finger_width, rng)
    ]


def sample_phone_grip(bounds: Bounds, rng: Generator) -> tuple[list[Limb], list[Limb]]:
    """Sample a hand that holds a phone.

    Returns:
        The limbs behind the phone (palm and arm), and those in front of it (fingertips and thumb).
    """
    left, top, right, bottom = bounds
    near, far = (left, right) if rng.random() < 0.5 else (right, left)
    span, finger_width = far - near, (right - left) * rng.uniform(0.18, 0.28)
    y = top + (bottom - top) * rng.uniform(0.35, 0.65)
    palm = np.array([near + 0.25 * span, y + 3 * finger_width])
    thumb = np.array([near - 0.08 * span, y + rng.uniform(-1.5, 1) * finger_width])
    back_limbs: list[Limb] = [
        (palm, np.add(palm, (-rng.uniform(0, 1.5) * span, 14 * finger_width)), 3.2 * finger_width)
    ]
    back_limbs.append((palm, np.add(palm, (0.3 * span, -finger_width)), 4.4 * finger_width))
    front_limbs: list[Limb] = [(np.add(thumb, (-0.12 * span, 2.8 * finger_width)), thumb, 1.15 * finger_width)]
    for finger_index in range(rng.integers(2, 5)):
        knuckle = np.array([far + rng.uniform(0.05, 0.18) * span, y + 1.1 * finger_index * finger_width])
        front_limbs.append(
            (knuckle, (far + rng.normal(0.02, 0.04) * span, knuckle[1] + 0.3 * finger_width), finger_width)
        )
    return back_limbs, front_limbs
