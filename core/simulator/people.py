"""Render a studio portrait as a person in a room, with random pose, clothes and lighting."""

import cv2
import numpy as np
from numpy.random import Generator

from spooflens.core.simulator.accessories import draw_beard, draw_glasses, draw_headphones, draw_medical_mask
from spooflens.core.simulator.image_ops import (
    Pixels,
    adjust_gamma,
    adjust_saturation,
    apply_gains,
    blur,
    composite,
    compute_channel_gains,
    create_solid_image,
    create_text_mask,
    get_coordinate_grid,
    sample_color,
    sample_linear_gradient,
    sample_log_uniform,
    sample_smooth_noise,
    to_float32,
    to_gray,
    to_rgb,
)
from spooflens.core.simulator.portraits import Portrait
from spooflens.core.simulator.rooms import sample_texture
from spooflens.core.simulator.scene_layout import SceneLayout

SHIRT_COLOR = np.full(3, 0.88, np.float32)
BACKLIT_GAIN = 0.45  # the brightness of a person in front of a window


def draw_person(portrait: Portrait, layout: SceneLayout, background: Pixels, rng: Generator, studio: bool) -> Pixels:
    """Draw `portrait` over `background`. `studio` gives flat light and a near-frontal pose, as in an ID photo."""
    colors, masks, face_x, face_y = pose_portrait(portrait, layout, rng, 0.3 if studio else 1.0)
    matte, clothes, height_map = cv2.split(masks)
    if not portrait.is_segmented:
        return colors
    chest = np.clip((face_y + 0.8 * np.minimum(face_x**2, 0.1) - 1.05) * 25, 0, 1)  # where the portrait ends
    colors, clothes = composite(_randomize_skin_tone(colors, rng), SHIRT_COLOR, chest), np.maximum(clothes, chest)
    colors = composite(colors, _render_fabric(rng, layout) * to_rgb(to_gray(colors) ** 2), clothes)
    if rng.random() < 0.2:
        colors = draw_beard(colors, face_x, face_y, rng)
    if rng.random() < 0.05:
        colors = draw_medical_mask(colors, face_x, face_y, rng)
    if not studio:
        colors = apply_lighting(colors, height_map, layout, rng)
    colors = colors * to_rgb(_create_arm_shadows(face_x, face_y, rng) * clothes + 1 - clothes)
    scene = composite(background, colors, matte * _create_torso_mask(face_x, face_y, rng))
    if rng.random() < 0.05:
        scene = draw_headphones(scene, face_x, face_y, rng)
    return draw_glasses(scene, face_x, face_y, rng) if rng.random() < 0.3 else scene


def _create_torso_mask(face_x: Pixels, face_y: Pixels, rng: Generator) -> Pixels:
    """Return the torso's outline. A portrait ends at the shoulders, and its last row is replicated below them."""
    half_width = rng.uniform(1.1, 1.4) + 0.3 * np.tanh(1.5 * (face_y - 1.1))
    return np.clip((np.where(face_y > 0.6, half_width, 1.2) - np.abs(face_x)) * 25, 0, 1)


def _create_arm_shadows(face_x: Pixels, face_y: Pixels, rng: Generator) -> Pixels:
    """Return the gain that darkens the gaps between the arms and the torso."""
    gaps = np.exp(-(((np.abs(face_x) - rng.uniform(0.9, 1.1)) / 0.07) ** 2)) * np.clip(face_y - 1.3, 0, 0.6)
    return 1 - gaps


def pose_portrait(
    portrait: Portrait, layout: SceneLayout, rng: Generator, pose_strength: float
) -> tuple[Pixels, Pixels, Pixels, Pixels]:
    """Warp `portrait` onto the canvas, with a random roll, yaw and pitch that scale with `pose_strength`.

    Returns:
        The colors, the masks, and each pixel's x and y relative to the face box, which spans -0.5 to 0.5.
    """
    face = portrait.face_box
    scale = face.area**0.5 / layout.face_size
    x, y = get_coordinate_grid(layout.side)
    x, y = (x - layout.x) * scale, (y - layout.y) * scale
    roll = rng.normal(0, 0.09 * pose_strength)
    scale_x = float(rng.choice([-1, 1]) * np.exp(rng.normal(0, 0.04)))
    columns = (x - roll * y) * scale_x + (face.x + face.width / 2)
    rows = y + roll * x + (face.y + face.height / 2)
    border = cv2.BORDER_REPLICATE
    masks = to_float32(cv2.remap(portrait.masks, columns, rows, cv2.INTER_LINEAR, borderMode=border))
    height = blur(cv2.extractChannel(masks, 2), 6 * layout.face_size) * (face.width * pose_strength)
    columns, rows = columns + height * rng.normal(0, 0.09), rows + height * rng.normal(0, 0.07)
    shrink = scale / layout.side
    source = cv2.GaussianBlur(portrait.colors, (0, 0), 0.3 * shrink) if shrink > 1.3 else portrait.colors
    colors = to_float32(cv2.remap(source, columns, rows, cv2.INTER_CUBIC, borderMode=border))
    masks = to_float32(cv2.remap(portrait.masks, columns, rows, cv2.INTER_LINEAR, borderMode=border))
    return colors, masks, (columns - face.x) / face.width - 0.5, (rows - face.y) / face.height - 0.5


def _randomize_skin_tone(colors: Pixels, rng: Generator) -> Pixels:
    gamma = sample_log_uniform(rng, 0.9, 1.6) if rng.random() < 0.75 else rng.uniform(1.6, 2.6)
    return adjust_saturation(adjust_gamma(colors, gamma), rng.uniform(0.8, 1.2) / gamma**0.5)


def _render_fabric(rng: Generator, layout: SceneLayout) -> Pixels:
    side = layout.side
    cloth = create_solid_image(
        side, sample_color(rng, 0.03, 0.25) if rng.random() < 0.35 else sample_color(rng, 0.2, 1.0, 0.6)
    )
    pattern = rng.random()
    if pattern < 0.15:
        stripes = np.sin(sample_linear_gradient(rng, side) * rng.uniform(30, 160) + sample_smooth_noise(rng, side, 4))
        cloth = composite(cloth, sample_color(rng), np.clip(stripes * 3, 0, 1))
    elif pattern < 0.3:
        cloth = sample_texture(rng, side, side)
    elif pattern < 0.45:
        x, y = layout.x - rng.uniform(0.2, 0.7) * layout.face_size, layout.y + rng.uniform(1.3, 2) * layout.face_size
        cloth = composite(cloth, sample_color(rng), create_text_mask(rng, side, x, y, 0.2 * layout.face_size))
    return cloth * to_rgb(np.exp(0.1 * sample_smooth_noise(rng, side, 12)))


def apply_lighting(colors: Pixels, height_map: Pixels, layout: SceneLayout, rng: Generator) -> Pixels:
    """Shade `colors` with a directional light, ambient light of another color, and specular highlights on the skin."""
    height = blur(height_map, 7 * layout.face_size) * (0.6 * layout.face_size * layout.side / 8)
    slope_x, slope_y = cv2.Sobel(height, -1, 1, 0), cv2.Sobel(height, -1, 0, 1)
    lamp_x, lamp_y = rng.normal(0, 0.9), rng.normal(-0.35, 0.6)
    length = np.sqrt(1 + slope_x**2 + slope_y**2) * (1 + lamp_x**2 + lamp_y**2) ** 0.5
    diffuse = np.maximum((1 - lamp_x * slope_x - lamp_y * slope_y) / length, 0)
    ambient = sample_log_uniform(rng, 0.15, 1.0)
    lamp = apply_gains(to_rgb(diffuse * (1.25 * (1 - ambient))), compute_channel_gains(rng.normal(0, 0.06), 0))
    light = (lamp + ambient) * to_rgb(np.exp(rng.uniform(0, 0.7) * sample_linear_gradient(rng, layout.side)))
    specular = diffuse**12 * to_gray(colors) ** 3 * height_map * rng.uniform(0, 0.45)
    return (colors * light + to_rgb(specular)) * (
        sample_log_uniform(rng, 0.7, 1.25) if rng.random() < 0.8 else BACKLIT_GAIN
    )
