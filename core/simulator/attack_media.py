"""The tone and texture artifacts of screens and prints."""

import cv2
import numpy as np
from numpy.random import Generator

from spooflens.core.simulator.image_ops import (
    REFERENCE_SIDE,
    Pixels,
    adjust_gamma,
    adjust_saturation,
    apply_gains,
    blur,
    compute_channel_gains,
    create_rectangle_mask,
    sample_color,
    sample_linear_gradient,
    sample_log_uniform,
    sample_smooth_noise,
    to_gray,
    to_rgb,
    warp_random_perspective,
)
from spooflens.core.simulator.scene_layout import SceneLayout


def simulate_screen(image: Pixels, layout: SceneLayout, rng: Generator) -> Pixels:
    """Return `image` as an emissive screen displays it.

    A second tone curve crushes shadows or clips highlights, and the white point is bluish. Bloom, moiré and flicker are
    added at random.
    """
    side = len(image)
    displayed = adjust_saturation(
        adjust_gamma(image, sample_log_uniform(rng, 0.7, 1.7)), sample_log_uniform(rng, 0.55, 1.35)
    )
    displayed = apply_gains(displayed, compute_channel_gains(rng.normal(-0.13, 0.08), rng.normal(-0.015, 0.035)))
    face_brightness = float(
        np.average(
            to_gray(displayed),
            weights=create_rectangle_mask(side, layout.get_bounds_around_face(0.35, 0.35, 0.35, 0.35)),
        )
    )
    displayed = displayed * min(rng.uniform(0.35, 0.88) / (face_brightness + 0.01), 2.5)
    displayed = displayed + blur(np.maximum(displayed - 0.6, 0), rng.uniform(4, 14)) * rng.uniform(0, 0.6)  # bloom
    if rng.random() < 0.3:
        displayed = displayed * _create_moire_pattern(rng, side)
    if rng.random() < 0.15:  # banding from backlight flicker and a rolling shutter
        displayed = displayed * to_rgb(
            1 + rng.uniform(0.02, 0.08) * np.sin(sample_linear_gradient(rng, side) * rng.uniform(15, 70))
        )
    return blur(displayed, sample_log_uniform(rng, 0.3, 1.5 if layout.is_close_up else 0.9))


def simulate_print(image: Pixels, rng: Generator) -> Pixels:
    """Return `image` as printed on paper, with a narrow gamut, a raised black level and the paper's texture."""
    side = len(image)
    printed = adjust_gamma(image, sample_log_uniform(rng, 0.65, 1.35))
    printed = adjust_saturation(printed, 0 if rng.random() < 0.07 else sample_log_uniform(rng, 0.45, 1.1))
    black, white = sample_log_uniform(rng, 0.02, 0.2), rng.uniform(0.75, 1.1)
    printed = apply_gains(
        black + (white - black) * blur(printed, sample_log_uniform(rng, 0.3, 1.3)),
        compute_channel_gains(*rng.normal(0, (0.07, 0.03))),
    )
    surface = rng.uniform(0, 0.03) * sample_smooth_noise(rng, side, 150) + rng.uniform(0, 0.06) * sample_smooth_noise(
        rng, side, 4
    )
    if rng.random() < 0.25:
        surface += rng.uniform(0.02, 0.08) * _create_halftone_pattern(rng, side)
    if rng.random() < 0.2:  # banding from the print head
        surface += 0.02 * cv2.resize(rng.standard_normal((80, 1), np.float32), (side, side))
    return printed * to_rgb(1 + surface)


def add_reflections(surface: Pixels, rng: Generator) -> Pixels:
    """Return `surface` with the veiling glare of glass or glossy paper, and at random a reflected window or lamp."""
    side = len(surface)
    veil = np.clip(
        0.6 + sample_linear_gradient(rng, side) * rng.uniform(0, 2) + 0.2 * sample_smooth_noise(rng, side, 3), 0, None
    )
    veil *= sample_log_uniform(rng, 0.02, 0.35)
    if rng.random() < 0.35:
        left, top = rng.uniform(-0.1, 0.8, 2)
        window = create_rectangle_mask(side, (left, top, left + rng.uniform(0.05, 0.5), top + rng.uniform(0.05, 0.7)))
        veil += blur(warp_random_perspective(window, rng, 0.08, 20), sample_log_uniform(rng, 1.5, 20)) * rng.uniform(
            0.05, 0.4
        )
    light = apply_gains(
        to_rgb(np.minimum(veil, 0.9)), sample_color(rng, 0.9, 1.0, 0.08) * compute_channel_gains(-0.08, 0)
    )
    return surface + light * np.maximum(1 - 0.7 * surface, 0)


def _create_moire_pattern(rng: Generator, side: int) -> Pixels:
    phase = sample_linear_gradient(rng, side) * sample_log_uniform(rng, 60, 600) + sample_smooth_noise(
        rng, side, 3
    ) * rng.uniform(1, 12)
    shift, depth = rng.uniform(0, 2), sample_log_uniform(rng, 0.015, 0.09)
    return cv2.merge([1 + depth * np.sin(phase + channel * shift) for channel in range(3)])


def _create_halftone_pattern(rng: Generator, side: int) -> Pixels:
    frequency = 2 * np.pi * REFERENCE_SIDE / rng.uniform(2.5, 5)
    gradient = sample_linear_gradient(rng, side)
    return np.sin(gradient * frequency) * np.sin(np.rot90(gradient) * frequency)
