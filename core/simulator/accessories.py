"""Accessories that are drawn on a live person: beards, medical masks, headphones and glasses.

`face_x` and `face_y` hold each pixel's coordinates relative to the face box, which spans -0.5 to 0.5.
"""

import cv2
import numpy as np
from numpy.random import Generator

from spooflens.core.simulator.image_ops import (
    Pixels,
    apply_gains,
    blur,
    composite,
    create_rectangle_mask,
    sample_color,
    sample_log_uniform,
    to_rgb,
)


def create_ellipse_mask(
    face_x: Pixels, face_y: Pixels, center_y: float, width: float, height: float, sharpness: float = 12
) -> Pixels:
    """Return the opacity of an ellipse with semi-axes `width` and `height`. `sharpness` hardens its edge."""
    return np.clip((1 - (face_x / width) ** 2 - ((face_y - center_y) / height) ** 2) * sharpness, 0, 1)


def draw_beard(colors: Pixels, face_x: Pixels, face_y: Pixels, rng: Generator) -> Pixels:
    """Return `colors` with a beard and a moustache of random density."""
    jaw = create_ellipse_mask(face_x, face_y, 0.18, 0.5, 0.4, 2.5) * (
        1 - create_ellipse_mask(face_x, face_y, 0, 0.46, 0.42, 2.5)
    )
    jaw *= np.clip(face_y * 6, 0, 1)
    moustache = create_ellipse_mask(face_x, face_y, 0.185, 0.24, 0.04, 2.5)
    hairs = cv2.resize(rng.standard_normal((60, 170), np.float32), colors.shape[:2])
    density = np.maximum(jaw * rng.uniform(0.3, 1), moustache) * rng.uniform(0.5, 1)
    return composite(colors, sample_color(rng, 0.03, 0.14, 0.05), np.clip(density * (1 + 0.3 * hairs), 0, 0.95))


def draw_medical_mask(colors: Pixels, face_x: Pixels, face_y: Pixels, rng: Generator) -> Pixels:
    """Return `colors` with a blue, white or dark medical mask."""
    blue = np.array([0.55, 0.75, 0.88], np.float32)
    cloth = (blue, sample_color(rng, 0.8, 0.95, 0.03), sample_color(rng, 0.04, 0.3))[rng.integers(3)]
    shape = create_ellipse_mask(face_x, face_y, 0.12, 0.53, 0.44) * np.clip(
        (face_y - 0.01 - 0.2 * np.abs(face_x)) * 60, 0, 1
    )
    pleats = 0.92 + 0.06 * np.sin(55 * face_y + 25 * face_x**2) - 0.8 * face_x**2
    return composite(colors, apply_gains(to_rgb(pleats), cloth), shape)


def draw_headphones(scene: Pixels, face_x: Pixels, face_y: Pixels, rng: Generator) -> Pixels:
    """Return `scene` with over-ear headphones."""
    band = (
        create_ellipse_mask(face_x, face_y, -0.1, 0.7, 0.74) - create_ellipse_mask(face_x, face_y, -0.1, 0.62, 0.68)
    ) * (face_y < 0)
    cups = create_ellipse_mask(np.abs(face_x) - 0.62, face_y, 0, 0.14, 0.2)
    return composite(scene, sample_color(rng, 0.02, 0.2), np.maximum(band, cups))


def draw_glasses(scene: Pixels, face_x: Pixels, face_y: Pixels, rng: Generator) -> Pixels:
    """Return `scene` with glasses of a random shape, which may be tinted or reflective."""
    power, width, height = rng.uniform(2, 4.5), rng.uniform(0.18, 0.21), rng.uniform(0.08, 0.14)
    radius = (np.abs((np.abs(face_x) - 0.245) / width) ** power + np.abs((face_y + 0.08) / height) ** power) ** (
        1 / power
    )
    thickness = sample_log_uniform(rng, 0.04, 0.16)
    rims = np.abs(radius - 1) < thickness
    arms = (np.abs(face_y + 0.11) < thickness * 0.12) & (radius > 1) & (np.abs(face_x) < 0.53)
    if rng.random() < 0.2:  # sunglasses
        scene = composite(scene, sample_color(rng, 0.02, 0.1), (radius < 1) * np.float32(rng.uniform(0.75, 1)))
    if rng.random() < 0.6:  # coated lenses reflect the user's monitor
        left, top = rng.uniform(0.1, 0.3), rng.uniform(0.3, 0.42)
        monitor = create_rectangle_mask(64, (left, top, left + rng.uniform(0.04, 0.2), top + rng.uniform(0.04, 0.1)))
        glint = cv2.remap(monitor, (face_x + 0.5) % 0.5 * 64, (face_y + 0.5) * 64, cv2.INTER_LINEAR) * (radius < 1)
        scene = scene + apply_gains(to_rgb(glint), sample_color(rng, 0.1, 0.6, 0.7))
    frame = sample_color(rng, 0.02, 0.15 if thickness > 0.07 else 0.7)
    return composite(scene, frame, blur((rims | arms).astype(np.float32), 0.6))
