"""Simulated backgrounds. They contain doors, windows and frames, so that a straight edge does not imply an attack."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from skimage import data

from spooflens.core.simulator.image_ops import (
    Pixels,
    adjust_saturation,
    apply_gains,
    blur,
    composite,
    create_rectangle_mask,
    create_solid_image,
    create_text_mask,
    sample_color,
    sample_linear_gradient,
    sample_log_uniform,
    sample_smooth_noise,
    to_float32,
    to_rgb,
    warp_random_perspective,
)
from spooflens.core.simulator.scene_layout import SceneLayout, expand_bounds

PUBLIC_DOMAIN_PHOTOS = ("brick", "chelsea", "coffee", "grass", "gravel", "rocket")


def render_room(rng: Generator, side: int) -> Pixels:
    """Render a wall with random objects, lighting, perspective and blur."""
    if rng.random() < 0.15:
        wall = sample_texture(rng, side, side)
    else:
        wall = create_solid_image(side, sample_color(rng, 0.45 if rng.random() < 0.85 else 0.03, 1.05, 0.1))
    for _ in range(rng.choice([0, 2, 4, 8, 14, 24])):
        _draw_random_object(wall, rng)
    if rng.random() < 0.2:
        wall = composite(
            wall, sample_color(rng), create_text_mask(rng, side, rng.uniform(-0.1, 0.8), rng.uniform(0.1, 0.7), 0.05)
        )
    light = np.exp(
        rng.uniform(0, 0.8) * sample_linear_gradient(rng, side)
        + rng.uniform(0, 0.15) * sample_smooth_noise(rng, side, 4)
    )
    light *= sample_log_uniform(rng, 0.85, 1.4)  # exposing for the face often overexposes the background
    return blur(warp_random_perspective(wall * to_rgb(light), rng, 0.07, 4), sample_log_uniform(rng, 0.4, 2.5))


def draw_monitor(background: Pixels, layout: SceneLayout, rng: Generator) -> Pixels:
    """Return `background` with a monitor or a framed image beside the person."""
    side, (width, height) = layout.side, layout.face_size * rng.uniform(0.35, 1.1, 2)
    x = layout.x + rng.choice([-1, 1]) * (width + layout.face_size * rng.uniform(0.4, 1.5))
    y = layout.y + layout.face_size * rng.normal(0, 0.7)
    bounds, rim = expand_bounds((x, y, x, y), width, height), layout.face_size * rng.uniform(0.03, 0.1)
    content = (
        sample_texture(rng, side, side)
        if rng.random() < 0.6
        else create_solid_image(side, sample_color(rng, 0.02, 1.2, 0.4))
    )
    framed = composite(
        background, sample_color(rng, 0.02, 0.25), create_rectangle_mask(side, expand_bounds(bounds, rim, rim))
    )
    return composite(framed, content, create_rectangle_mask(side, bounds))


def draw_chair(background: Pixels, layout: SceneLayout, rng: Generator) -> Pixels:
    """Return `background` with a dark chair back, which surrounds the head much as a phone's bezel does."""
    width, top = rng.uniform(0.7, 1.4), rng.uniform(-0.5, 0.9)
    back = create_rectangle_mask(
        layout.side, layout.get_bounds_around_face(width, top, width, 6), layout.face_size * rng.uniform(0.3, 0.7)
    )
    return composite(
        background,
        apply_gains(to_rgb(1 + 0.2 * sample_smooth_noise(rng, layout.side, 9)), sample_color(rng, 0.03, 0.3)),
        back,
    )


def render_plain_background(rng: Generator, side: int) -> Pixels:
    """Render a bright studio background with a slight gradient."""
    return create_solid_image(side, sample_color(rng, 0.7, 1.0, 0.12)) * to_rgb(
        1 + 0.15 * sample_linear_gradient(rng, side)
    )


def sample_texture(rng: Generator, height: int, width: int) -> Pixels:
    """Sample a patch of a public-domain photo, with a random rotation and color."""
    photo = _load_photo(str(rng.choice(PUBLIC_DOMAIN_PHOTOS)))
    size = rng.integers(60, min(photo.shape[:2]))
    top, left = (rng.integers(0, extent - size + 1) for extent in photo.shape[:2])
    patch = np.rot90(photo[top : top + size, left : left + size], int(rng.integers(4)))
    pixels = adjust_saturation(to_float32(cv2.resize(patch, (width, height))), rng.uniform(0.1, 1))
    return apply_gains(pixels, sample_color(rng, 0.6, 1.7))


@cache
def _load_photo(name: str) -> NDArray[np.uint8]:
    photo = getattr(data, name)()
    return photo if photo.ndim == 3 else cv2.cvtColor(photo, cv2.COLOR_GRAY2RGB)


def _draw_random_object(wall: Pixels, rng: Generator) -> None:
    side = len(wall)
    width, height = (round(sample_log_uniform(rng, 0.05, 0.9) * side) for _ in range(2))
    left, top = (int(rng.integers(-extent // 2, side - 4)) for extent in (width, height))
    area = wall[max(top, 0) : top + height, max(left, 0) : left + width]
    kind = rng.choice(["panel", "photo", "window", "slats", "shelf", "lump"], p=[0.3, 0.2, 0.12, 0.12, 0.1, 0.16])
    if kind == "lump":
        axes = (width // 3, height // 3)
        cv2.ellipse(wall, (left, top + side // 3), axes, rng.uniform(0, 180), 0, 360, sample_color(rng).tolist(), -1)
        return
    if kind == "photo":
        area[:] = sample_texture(rng, *area.shape[:2])
    elif kind == "shelf":
        books = np.array([[sample_color(rng) for _ in range(9)] for _ in range(rng.integers(1, 4))])
        area[:] = cv2.resize(books, area.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    else:
        color = sample_color(rng, 0.9, 1.6, 0.08) if kind == "window" else sample_color(rng)
        area[:] = color * np.linspace(rng.uniform(0.75, 1.1), rng.uniform(0.75, 1.1), len(area))[:, None, None]
    if kind in ("window", "slats"):
        bars = area if rng.random() < 0.5 else area.swapaxes(0, 1)
        step = max(round(sample_log_uniform(rng, 0.02, 0.2) * side), 3)
        bars[np.arange(len(bars)) % step < step * rng.uniform(0.1, 0.4)] *= rng.uniform(0.2, 0.8)
    if rng.random() < 0.35:
        thickness = max(round(rng.uniform(0.004, 0.03) * side), 1)
        cv2.rectangle(wall, (left, top), (left + width, top + height), sample_color(rng).tolist(), thickness)
