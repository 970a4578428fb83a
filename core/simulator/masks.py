"""Mask attacks: a face cut out of a print, or molded in plastic."""

import cv2
import numpy as np
from numpy.random import Generator

from spooflens.core.simulator.accessories import create_ellipse_mask
from spooflens.core.simulator.attack_media import simulate_print
from spooflens.core.simulator.image_ops import Pixels, blur, composite, create_solid_image, to_rgb
from spooflens.core.simulator.people import apply_lighting, pose_portrait
from spooflens.core.simulator.portraits import Portrait
from spooflens.core.simulator.scene_layout import SceneLayout


def draw_mask(scene: Pixels, portrait: Portrait, layout: SceneLayout, rng: Generator) -> Pixels:
    """Return `scene` with a paper or plastic mask of `portrait`, and the mask's shadow."""
    colors, masks, face_x, face_y = pose_portrait(portrait, layout, rng, 0.3)
    rigid = rng.random() < 0.4
    if rigid:
        plastic = create_solid_image(layout.side, portrait.skin_color * rng.uniform(0.85, 1.2))
        smooth = cv2.addWeighted(blur(colors, 3 * layout.face_size), 0.55, plastic, 0.45, 0)
        colors = apply_lighting(smooth, cv2.extractChannel(masks, 2), layout, rng)
    else:
        colors = simulate_print(colors, rng)
    forehead = rng.uniform(0, 0.14)
    shape = create_ellipse_mask(face_x, face_y, -forehead, rng.uniform(0.5, 0.6), 0.53 + forehead, 25)
    if rng.random() < (0.8 if rigid else 0.5):
        eyes = create_ellipse_mask(np.abs(face_x) - 0.22, face_y, -0.09, 0.11, 0.035, 6)
        colors = colors * to_rgb(1 - rng.uniform(0.6, 0.95) * eyes)
    shadow = np.roll(blur(shape, 10 * layout.face_size), round(0.06 * layout.face_size * layout.side), axis=0)
    return composite(scene * to_rgb(1 - rng.uniform(0.3, 0.7) * shadow), colors, shape)
