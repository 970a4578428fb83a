"""Quality checks that add warnings to a verdict."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from spooflens.core.media.boxes import Box, Crop
from spooflens.core.media.crop_spec import CropSpec

NEAR_THRESHOLD_ODDS_RATIO = 2.0
MIN_FACE_WIDTH = 48  # pixels
MIN_BRIGHTNESS, MAX_BRIGHTNESS = 45, 225
MIN_SHARPNESS = 0.035
CLIPPED_LEVEL, MAX_CLIPPED_FRACTION = 245, 0.5  # of the pixels around the face
MIN_MOTION = 0.25  # gray levels; a codec changes a still image by less, and sensor noise and breathing by more
TIGHT_MARGIN = 1.5  # in face sizes; a smaller image shows almost no background


def is_near_threshold(p_live: float, threshold: float) -> bool:
    """Return whether the odds are within a factor of 2 of the threshold's, which is comparable across thresholds."""
    numerator, denominator = p_live * (1 - threshold), threshold * (1 - p_live)
    return max(numerator, denominator) < NEAR_THRESHOLD_ODDS_RATIO * min(numerator, denominator)


def measure_motion(previous: Image.Image | None, current: Image.Image, box: Box) -> float | None:
    """Return the mean absolute difference in gray levels between two frames, within `box`.

    Args:
        previous: The earlier frame. Without one of the same size, the result is None.
        current: The later frame.
        box: The face in `current`.
    """
    if previous is None or previous.size != current.size:
        return None
    before, after = (_to_grayscale(np.asarray(box.crop_image(frame)), side=32) for frame in (previous, current))
    return float(np.abs(after - before).mean())


def check_face_quality(crop: Crop, face_box: Box, image_size: tuple[int, int], crop_spec: CropSpec) -> list[str]:
    """Return the warning codes that apply to one face.

    Args:
        crop: The face's crop.
        face_box: The face in the image that `crop` came from.
        image_size: The width and height of that image.
        crop_spec: The spec that produced `crop`.
    """
    left, top, right, bottom = crop_spec.map_box_to_crop(face_box, image_size).corners
    face_slices = np.s_[
        min(max(top, 0), crop_spec.size - 1) : bottom + 1, min(max(left, 0), crop_spec.size - 1) : right + 1
    ]
    face_pixels, clipped = crop[face_slices], np.asarray(Image.fromarray(crop).convert("L")) >= CLIPPED_LEVEL
    clipped_fraction = (clipped.sum() - clipped[face_slices].sum()) / max(clipped.size - clipped[face_slices].size, 1)
    gray = _to_grayscale(face_pixels)
    brightness = float(np.median(gray))
    sharpness = _compute_laplacian(gray).std() / (4 * gray.std() + 1)
    is_tight = (image_size[0] * image_size[1] / max(face_box.area, 1)) ** 0.5 < TIGHT_MARGIN < crop_spec.margin
    checks = {
        "face_too_small": face_box.width < MIN_FACE_WIDTH,
        "face_blurred": face_box.width >= MIN_FACE_WIDTH and sharpness < MIN_SHARPNESS,
        "face_too_dark": brightness < MIN_BRIGHTNESS,
        "face_overexposed": brightness > MAX_BRIGHTNESS,
        "background_overexposed": clipped_fraction > MAX_CLIPPED_FRACTION and not is_tight,
        "tight_crop": is_tight,
    }
    return [code for code, applies in checks.items() if applies]


def _to_grayscale(pixels: Crop, side: int = 64) -> NDArray[np.float32]:
    image = Image.fromarray(pixels).convert("L").resize((side, side), Image.Resampling.HAMMING)
    return np.asarray(image, np.float32)


def _compute_laplacian(gray: NDArray[np.float32]) -> NDArray[np.float32]:
    return gray[:-2, 1:-1] + gray[2:, 1:-1] + gray[1:-1, :-2] + gray[1:-1, 2:] - 4 * gray[1:-1, 1:-1]
