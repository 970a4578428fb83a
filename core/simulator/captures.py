"""Simulate a capture of a portrait: a live person in a room, or a print, screen or mask attack."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from spooflens.core.media.boxes import CROP_SIZE, Box
from spooflens.core.simulator.attack_carriers import (
    Carrier,
    draw_app_interface,
    draw_device_bezel,
    draw_paper_margin,
    sample_carrier_bounds,
    sample_display_device,
)
from spooflens.core.simulator.attack_media import add_reflections, simulate_print, simulate_screen
from spooflens.core.simulator.cameras import Camera, sample_camera
from spooflens.core.simulator.hands import Limb, draw_limbs, sample_edge_grip, sample_phone_grip, sample_reaching_hand
from spooflens.core.simulator.image_ops import Pixels, blur, composite, sample_log_uniform, warp_random_perspective
from spooflens.core.simulator.masks import draw_mask
from spooflens.core.simulator.people import draw_person
from spooflens.core.simulator.portraits import Portrait
from spooflens.core.simulator.rooms import draw_chair, draw_monitor, render_plain_background, render_room
from spooflens.core.simulator.scene_layout import Bounds, SceneLayout, sample_centered_layout, sample_layout

Attack = Literal["print", "screen", "mask"]

FRAME_SIDE, CLOSE_UP_SIDE = 320, 256


def simulate_capture(
    portrait: Portrait, attack: Attack | None, rng: Generator, camera: Camera, margin: float, side: int = CROP_SIZE
) -> NDArray[np.uint8]:
    """Simulate a square RGB image with the face near its center.

    Args:
        portrait: The person to show.
        attack: The attack type, or None for a live capture.
        rng: The random generator.
        camera: The camera that captures the scene.
        margin: The image's side, as a multiple of the face size.
        side: The image's side in pixels.
    """
    return camera.capture(_render_scene(portrait, attack, sample_centered_layout(rng, side, margin), rng), rng)


def simulate_frame(
    portrait: Portrait, attack: Attack | None, rng: Generator, close_up: bool
) -> tuple[Image.Image, Box]:
    """Simulate a frame from a random camera. The same seed gives the same camera and layout for every `attack`.

    Args:
        portrait: The person to show.
        attack: The attack type, or None for a live capture.
        rng: The random generator.
        close_up: Simulate a tight face crop instead of a full frame.

    Returns:
        The frame and its face box.
    """
    layout = sample_layout(rng, CLOSE_UP_SIDE if close_up else FRAME_SIDE, close_up)
    camera = sample_camera(rng, close_up)
    as_avatar = not close_up and layout.width == layout.height and rng.random() < 0.7
    pixels = camera.capture(_render_scene(portrait, attack, layout, rng), rng)
    return Image.fromarray(_apply_circular_mask(pixels, rng) if as_avatar else pixels).crop(
        layout.frame_box.corners
    ), layout.face_box


def _apply_circular_mask(pixels: NDArray[np.uint8], rng: Generator) -> NDArray[np.uint8]:
    radius = len(pixels) // 2
    inside = cv2.circle(np.zeros_like(pixels), (radius, radius), radius, (1, 1, 1), -1)
    return np.where(inside, pixels, np.uint8(rng.choice([0, 255])))


def _render_scene(portrait: Portrait, attack: Attack | None, layout: SceneLayout, rng: Generator) -> Pixels:
    if attack is None:
        return _render_live_scene(portrait, layout, rng)
    if attack == "mask":
        return _render_mask_scene(portrait, layout, rng)
    return _render_handheld_attack(portrait, "sheet" if attack == "print" else sample_display_device(rng), layout, rng)


def _render_live_scene(
    portrait: Portrait, layout: SceneLayout, rng: Generator, studio_probability: float = 0.12
) -> Pixels:
    studio = rng.random() < studio_probability
    background = render_plain_background(rng, layout.side) if studio else _render_cluttered_room(portrait, layout, rng)
    scene = draw_person(portrait, layout, background, rng, studio)
    return _draw_hand_at_chin(scene, portrait, layout, rng) if portrait.is_segmented and rng.random() < 0.1 else scene


def _render_cluttered_room(portrait: Portrait, layout: SceneLayout, rng: Generator) -> Pixels:
    """Render a room with other people, and with objects that resemble attack carriers."""
    background = render_room(rng, layout.side)
    if layout.is_close_up or not portrait.is_segmented:
        return background
    for draw_object, probability in ((draw_monitor, 0.25), (draw_chair, 0.15)):
        background = draw_object(background, layout, rng) if rng.random() < probability else background
    for direction in rng.permutation([-1, 1])[: rng.choice(3, p=[0.82, 0.1, 0.08])]:
        x, y = np.array([direction * rng.uniform(1.2, 2.2), rng.normal(0, 0.4)]) * layout.face_size + (
            layout.x,
            layout.y,
        )
        neighbor_layout = replace(layout, x=float(x), y=float(y), face_size=layout.face_size * rng.uniform(0.5, 1))
        background = draw_person(portrait, neighbor_layout, background, rng, studio=False)
    return background


def _draw_hand_at_chin(scene: Pixels, portrait: Portrait, layout: SceneLayout, rng: Generator) -> Pixels:
    chin = (layout.x + rng.normal(0, 0.3) * layout.face_size, layout.y + 0.55 * layout.face_size)
    hand = sample_reaching_hand(chin, -np.pi / 2, 0.15 * layout.face_size, rng)
    return draw_limbs(scene, hand, portrait.skin_color * rng.uniform(0.5, 0.9))


def _render_mask_scene(portrait: Portrait, layout: SceneLayout, rng: Generator) -> Pixels:
    """Render a mask that is either worn or held."""
    if rng.random() < 0.6:
        wearer_layout = replace(layout, face_size=layout.face_size * rng.uniform(0.85, 1))
        return draw_mask(_render_live_scene(portrait, wearer_layout, rng), portrait, layout, rng)
    return _draw_hand_at_chin(draw_mask(render_room(rng, layout.side), portrait, layout, rng), portrait, layout, rng)


def _render_handheld_attack(portrait: Portrait, carrier: Carrier, layout: SceneLayout, rng: Generator) -> Pixels:
    bounds = sample_carrier_bounds(carrier, layout, rng)
    scene, opacity = _render_carrier(portrait, carrier, bounds, layout, rng)
    if opacity.min() < 0.99:
        back_limbs, front_limbs = _sample_hands(carrier, bounds, layout, rng)
        skin = portrait.skin_color * sample_log_uniform(rng, 0.25, 1.05)
        light = sample_log_uniform(rng, 0.6 if carrier == "sheet" else 0.2, 1.2)
        background = draw_limbs(_render_attack_background(portrait, layout, rng) * light, back_limbs, skin)
        scene = draw_limbs(composite(background, scene, opacity), front_limbs, skin)
    return warp_random_perspective(scene, rng, 0.025, 3 if layout.is_close_up else 6, center=(layout.x, layout.y))


def _render_carrier(
    portrait: Portrait, carrier: Carrier, bounds: Bounds, layout: SceneLayout, rng: Generator
) -> tuple[Pixels, Pixels]:
    """Return the image of the sheet or device, and its opacity mask."""
    image = np.clip(_render_live_scene(portrait, layout, rng, 0.5 if carrier == "sheet" else 0.25), 0, 1)
    if carrier == "sheet":
        recaptured = simulate_print(image, rng)
    else:
        image = draw_app_interface(image, bounds, layout, rng)
        recaptured = simulate_screen(image, layout, rng)
    recaptured = add_reflections(recaptured, rng)
    if min(bounds[2] - bounds[0], 1) < 0.9 * layout.width:  # a high-quality medium shows only by its edges
        recaptured = image + (recaptured - image) * min(rng.uniform(0, 1.5), 1)
    return (
        draw_paper_margin(recaptured, bounds, layout, rng)
        if carrier == "sheet"
        else draw_device_bezel(recaptured, bounds, carrier, rng)
    )


def _sample_hands(
    carrier: Carrier, bounds: Bounds, layout: SceneLayout, rng: Generator
) -> tuple[list[Limb], list[Limb]]:
    """Return the limbs behind the carrier, and those in front of it."""
    if carrier == "monitor" or rng.random() < 0.2:
        return [], []
    if carrier == "phone":
        return sample_phone_grip(bounds, rng)
    return [], sample_edge_grip(bounds, layout.face_size * rng.uniform(0.14, 0.32), rng)


def _render_attack_background(portrait: Portrait, layout: SceneLayout, rng: Generator) -> Pixels:
    """Render a second room, often with the attacker behind the carrier."""
    background = render_room(rng, layout.side)
    if portrait.is_segmented and rng.random() < 0.45:
        x, y = rng.normal(layout.x, 0.15), layout.y + rng.normal(-0.05, 0.1)
        holder_layout = replace(layout, x=x, y=y, face_size=layout.face_size * rng.uniform(0.8, 1.3))
        background = draw_person(portrait, holder_layout, background, rng, studio=False)
    return blur(background, sample_log_uniform(rng, 0.2, 1.5))
