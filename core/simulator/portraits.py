"""Preprocess a portrait once, so that it can be rendered in many poses, lights and clothes."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spooflens.core.detection.detector import detect_faces
from spooflens.core.media.boxes import Box
from spooflens.core.media.image_io import read_image
from spooflens.core.simulator.image_ops import Pixels, to_float32, to_uint8
from spooflens.core.utils.errors import UnreadableFileError

MIN_DETECTION_SIDE = 640
MAX_FACE_SIZE = 256  # pixels; larger faces are downscaled
MASK_FACE_SIZE = 96
MAX_BACKGROUND_RESIDUAL = 0.02  # of a plain background, from its quadratic fit


@dataclass(frozen=True)
class Portrait:
    """A person's image, with the masks that rendering needs."""

    colors: NDArray[np.uint8]
    masks: NDArray[np.uint8]
    """Three channels: the person's alpha matte, the mask of their white clothes, and a height map of the head."""
    face_box: Box
    skin_color: Pixels
    is_segmented: bool
    """False if the background is not plain. The image is then rendered with its original background."""


def read_portrait(file: Path) -> Portrait:
    """Read an image file and prepare the portrait of its largest face.

    Raises:
        UnreadableFileError: `file` cannot be decoded or contains no face.
    """
    try:
        image = read_image(file, min_side=MIN_DETECTION_SIDE).image
    except UnreadableFileError as error:
        raise UnreadableFileError(f"{file}: {error}") from error
    if not (faces := detect_faces(image)):
        raise UnreadableFileError(f"{file} shows no face")
    return prepare_portrait(image, faces[0])


def prepare_portrait(image: Image.Image, face_box: Box) -> Portrait:
    """Downscale `image`, segment the person in `face_box` from a plain background, and estimate the skin color."""
    colors, face_box = _downscale(np.asarray(image), face_box, MAX_FACE_SIZE)
    small, small_face_box = _downscale(colors, face_box, MASK_FACE_SIZE)
    pixels = to_float32(small)
    x, y = _compute_face_coordinates(small.shape, small_face_box)
    matte = _estimate_alpha_matte(pixels, x, y)
    is_segmented = matte is not None
    matte = np.ones_like(x) if matte is None else matte
    white = np.clip((0.13 - np.ptp(pixels, axis=2)) * 20, 0, 1) * np.clip((pixels.min(axis=2) - 0.45) * 8, 0, 1)
    clothes = white * np.clip((y - 0.42) * 12, 0, 1) * is_segmented
    masks = cv2.resize(
        cv2.merge([matte, clothes, _create_height_map(x, y)]), colors.shape[1::-1], interpolation=cv2.INTER_CUBIC
    )
    skin = np.median(pixels[(np.abs(x) < 0.3) & (np.abs(y) < 0.15)], axis=0)
    return Portrait(colors, to_uint8(masks), face_box, skin, is_segmented)


def _downscale(image: NDArray[np.uint8], face_box: Box, size: int) -> tuple[NDArray[np.uint8], Box]:
    scale = min(size / face_box.area**0.5, 1)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), face_box.scale(scale)


def _compute_face_coordinates(shape: tuple[int, ...], face_box: Box) -> tuple[Pixels, Pixels]:
    """Return each pixel's x and y relative to `face_box`, which spans -0.5 to 0.5."""
    rows, columns = np.indices(shape[:2], np.float32)
    return (columns - face_box.x) / face_box.width - 0.5, (rows - face_box.y) / face_box.height - 0.5


def _estimate_alpha_matte(pixels: Pixels, x: Pixels, y: Pixels) -> Pixels | None:
    """Segment by the residual of a quadratic fit to the background. Return None if the background is not plain."""
    background_mask = (np.abs(x) > 1.05) & (y < 0.5) | (np.abs(x) > 0.8) & (y < -0.8)
    if background_mask.mean() < 0.05:
        return None
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=-1)
    surface = terms @ np.linalg.lstsq(terms[background_mask], pixels[background_mask])[0]
    difference = np.abs(pixels - surface).max(axis=2)
    if np.median(difference[background_mask]) > MAX_BACKGROUND_RESIDUAL:
        return None
    solid = (difference > np.where(y > 0.55, 0.045, 0.12)) | ((2 * x) ** 2 + (2 * y) ** 2 < 0.8)
    solid = cv2.morphologyEx(solid.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    body = np.maximum.accumulate(solid * (y > 0.55), axis=0)  # fills holes where a shirt matches the background
    core = cv2.erode(solid | body, np.ones((3, 3), np.uint8)).astype(np.float32)
    strands = np.clip((difference - 0.15) * 2.5, 0, 1)
    return cv2.GaussianBlur(np.maximum(core, strands), (0, 0), 0.6)


def _create_height_map(x: Pixels, y: Pixels) -> Pixels:
    """Return the height map of a generic head, which suffices for side lighting and small rotations."""

    def create_bump(center_x: float, center_y: float, width: float, height: float) -> Pixels:
        return np.exp(-(((np.abs(x) - center_x) / width) ** 2) - ((y - center_y) / height) ** 2)

    head = np.exp(-(((x / 0.58) ** 2 + ((y + 0.08) / 0.68) ** 2) ** 1.5))
    nose, sockets, lips = (
        create_bump(0, 0.09, 0.1, 0.14),
        create_bump(0.22, -0.09, 0.15, 0.075),
        create_bump(0, 0.28, 0.2, 0.08),
    )
    return 0.75 * head + 0.17 * nose - 0.07 * sockets + 0.03 * lips
