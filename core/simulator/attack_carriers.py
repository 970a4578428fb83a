"""The object that carries an attack image: a device with its bezel and app interface, or a sheet of paper."""

from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from spooflens.core.simulator.image_ops import (
    Pixels,
    composite,
    create_rectangle_mask,
    create_text_mask,
    sample_color,
    sample_linear_gradient,
    sample_log_uniform,
    to_float32,
)
from spooflens.core.simulator.scene_layout import Bounds, SceneLayout, expand_bounds

Carrier = Literal["phone", "sideways phone", "tablet", "monitor", "sheet"]

ASPECT_RANGES: dict[Carrier, tuple[float, float]] = {
    "phone": (0.46, 0.58),
    "sideways phone": (1.75, 2.15),
    "tablet": (0.65, 1.5),
    "monitor": (1.5, 1.8),
    "sheet": (0.68, 0.95),
}
DEVICE_PROBABILITIES: dict[Carrier, float] = {"phone": 0.55, "sideways phone": 0.15, "tablet": 0.13, "monitor": 0.17}


def sample_display_device(rng: Generator) -> Carrier:
    """Sample the device of a replay attack from `DEVICE_PROBABILITIES`."""
    return list(DEVICE_PROBABILITIES)[rng.choice(len(DEVICE_PROBABILITIES), p=list(DEVICE_PROBABILITIES.values()))]


def sample_carrier_bounds(carrier: Carrier, layout: SceneLayout, rng: Generator) -> Bounds:
    """Sample the bounds of the attack image around the face. With probability 0.08 they lie outside the canvas."""
    if rng.random() < 0.08:
        return -1, -1, 2, 2
    aspect = rng.uniform(*ASPECT_RANGES[carrier])
    min_width = max(1.3, 1.65 * aspect)  # the smallest width that contains the head
    width = sample_log_uniform(rng, min_width, max(1.5 * min_width, 0.75 * layout.width / layout.face_size))
    height = width / aspect
    left = width / 2 + rng.uniform(-0.3, 0.3) * (width - 1.2)
    top = 0.85 + rng.uniform(0.1, 0.55) * (height - 1.6)
    return layout.get_bounds_around_face(left, top, width - left, height - top)


def draw_app_interface(image: Pixels, bounds: Bounds, layout: SceneLayout, rng: Generator) -> Pixels:
    """Return `image`, at random with the toolbars and play button of a gallery, browser or video player."""
    side = layout.side
    left, top, right, bottom = bounds
    if rng.random() < 0.6:
        color = np.full(3, rng.choice([0.02, 0.1, 0.95]), np.float32)
        min_bounds = layout.get_bounds_around_face(0.7, 0.85, 0.7, 0.8)
        fractions = rng.uniform(0.1, 0.9, 4) * np.tile([rng.random() < 0.3, 1], 2)
        photo = np.add(bounds, np.subtract(min_bounds, bounds) * fractions)
        image = composite(image, color, 1 - create_rectangle_mask(side, tuple(photo)))
        height = 0.045 * min(right - left, bottom - top)
        rows = [
            *np.arange(top + 2 * height, photo[1], 2.5 * height),
            *np.arange(bottom - height, photo[3] + height, -2.5 * height),
        ]
        words = [
            create_text_mask(rng, side, rng.uniform(left, (left + right) / 2), y, height)
            for y in rng.permutation(rows)[:4]
        ]
        image = composite(image, 1 - color, np.max(words, axis=0)) if words else image
    if rng.random() < 0.06:
        x, y = (np.array([layout.x, layout.y]) + rng.normal(0, 0.25 * layout.face_size, 2)) * side
        radius = rng.uniform(0.07, 0.15) * layout.face_size * side
        button = cv2.circle(np.zeros((side, side), np.uint8), (round(x), round(y)), round(radius), 230, -1, cv2.LINE_AA)
        arrow = np.array([[-0.3, -0.4], [0.45, 0], [-0.3, 0.4]]) * radius + (x, y)
        cv2.fillConvexPoly(button, arrow.round().astype(np.int32), 0, cv2.LINE_AA)
        image = composite(image, np.ones(3, np.float32), to_float32(button))
    return image


def draw_device_bezel(image: Pixels, bounds: Bounds, carrier: Carrier, rng: Generator) -> tuple[Pixels, Pixels]:
    """Return `image` inside a device's bezel, and the opacity mask of the device."""
    side = len(image)
    left, top, right, bottom = bounds
    short_side = min(right - left, bottom - top)
    bezel_width = sample_log_uniform(rng, 0.02, 0.08) * short_side
    radius = rng.uniform(0, 0.12) * short_side * (carrier != "monitor" and rng.random() < 0.7)
    end_bezel_width = bezel_width * rng.uniform(1, 3)
    body = (
        expand_bounds(bounds, end_bezel_width, bezel_width)
        if carrier == "sideways phone"
        else expand_bounds(bounds, bezel_width, end_bezel_width)
    )
    glass = create_rectangle_mask(side, bounds, radius)
    if carrier == "phone" and rng.random() < 0.5:  # the front camera's notch
        center_x = (left + right) / 2
        notch = expand_bounds((center_x, top, center_x, top), short_side * rng.uniform(0.04, 0.22), 0.06 * short_side)
        glass *= 1 - create_rectangle_mask(side, notch, 0.04 * short_side)
    plastic = sample_color(rng, 0.01, 0.12, 0.1) if rng.random() < 0.88 else sample_color(rng, 0.4, 0.9, 0.1)
    rim = 1 - create_rectangle_mask(side, expand_bounds(body, -bezel_width / 4, -bezel_width / 4), radius + bezel_width)
    device = composite(
        composite(image, plastic, 1 - glass),
        sample_color(rng, 0.03, 0.5),
        rim * np.clip(0.5 + sample_linear_gradient(rng, side), 0, 1),
    )
    return device, create_rectangle_mask(side, body, radius + bezel_width)


def draw_paper_margin(image: Pixels, bounds: Bounds, layout: SceneLayout, rng: Generator) -> tuple[Pixels, Pixels]:
    """Return `image` on a sheet that may have a white margin, and the opacity mask of the sheet."""
    margins = sample_log_uniform(rng, 0.03, 0.35) * layout.face_size * rng.uniform(0.3, 1.5, 2) * (rng.random() < 0.5)
    paper = sample_color(rng, 0.7, 1.0, 0.03)
    sheet = composite(image, paper, 1 - create_rectangle_mask(layout.side, bounds))
    return sheet, create_rectangle_mask(layout.side, expand_bounds(bounds, *margins))
