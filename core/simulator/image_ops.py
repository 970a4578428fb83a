"""Operations on square float images, shared by the simulator's stages."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Pixels = NDArray[np.floating]
"""An RGB image [side, side, 3] or a single channel [side, side]. White is 1; only the camera clips higher values."""

REFERENCE_SIDE = 256  # blur widths are in pixels of an image with this side


@cache
def get_coordinate_grid(side: int) -> tuple[Pixels, Pixels]:
    """Return the x and y coordinates of each pixel's center, from 0 to 1."""
    steps = (np.arange(side, dtype=np.float32) + 0.5) / side
    x, y = np.meshgrid(steps, steps)
    return x, y


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Sample a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_color(
    rng: Generator, min_brightness: float = 0.03, max_brightness: float = 1.0, mean_tint: float = 0.25
) -> Pixels:
    """Sample an RGB color. As indoors, most are desaturated, and brown or blue more often than green or pink."""
    tint_strength = rng.exponential(mean_tint)
    tint = compute_channel_gains(rng.normal(0.3, 1) * tint_strength, rng.normal(0.05, 0.3) * tint_strength)
    return (rng.uniform(min_brightness, max_brightness) * tint / tint.max()).astype(np.float32)


def compute_channel_gains(warmth: float, green: float) -> Pixels:
    """Return the RGB gains of a color cast. Negative `warmth` gives blue, and negative `green` gives magenta."""
    return np.exp(np.array([warmth - green / 2, green, -warmth - green / 2], np.float32))


def sample_smooth_noise(rng: Generator, side: int, cells: int) -> Pixels:
    """Sample Gaussian noise on a `cells` x `cells` grid and upsample it. Its standard deviation is near 1."""
    return cv2.resize(rng.standard_normal((cells, cells), np.float32), (side, side), interpolation=cv2.INTER_CUBIC)


def sample_linear_gradient(rng: Generator, side: int) -> Pixels:
    """Sample a gradient from about -0.5 to 0.5, in a random direction."""
    x, y = get_coordinate_grid(side)
    angle = rng.uniform(0, 2 * np.pi)
    return (x - 0.5) * float(np.cos(angle)) + (y - 0.5) * float(np.sin(angle))


def blur(image: Pixels, width: float) -> Pixels:
    """Apply a Gaussian blur whose sigma is `width` pixels at `REFERENCE_SIDE`."""
    sigma = width * len(image) / REFERENCE_SIDE
    if sigma > 4:  # blurring a downscaled copy looks the same and is much faster
        reduced = cv2.resize(image, None, fx=2 / sigma, fy=2 / sigma, interpolation=cv2.INTER_AREA)
        return cv2.resize(cv2.GaussianBlur(reduced, (0, 0), 2), image.shape[:2])
    return cv2.GaussianBlur(image, (0, 0), sigma) if sigma > 0.2 else image


def to_rgb(plane: Pixels) -> Pixels:
    """Copy a single-channel image into three channels."""
    return cv2.cvtColor(plane, cv2.COLOR_GRAY2RGB)


def to_gray(image: Pixels) -> Pixels:
    """Return the luma of an RGB image."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def apply_gains(image: Pixels, gains: Pixels) -> Pixels:
    """Multiply each channel by its entry in `gains`."""
    return cv2.transform(image, np.diag(gains))


def create_solid_image(side: int, color: Pixels) -> Pixels:
    """Create a square float32 image of `side` pixels, filled with `color`."""
    return cv2.merge([np.full((side, side), value, np.float32) for value in color])


def composite(background: Pixels, foreground: Pixels, opacity: Pixels) -> Pixels:
    """Alpha-blend `foreground`, which is an image or one RGB color, over `background`."""
    foreground = create_solid_image(len(background), foreground) if foreground.ndim == 1 else foreground
    return background + (foreground - background) * to_rgb(opacity)


def adjust_saturation(image: Pixels, amount: float) -> Pixels:
    """Scale saturation by `amount`: 0 gives grayscale and 1 leaves the image unchanged."""
    return cv2.addWeighted(image, amount, to_rgb(to_gray(image)), 1 - amount, 0)


def adjust_gamma(image: Pixels, gamma: float) -> Pixels:
    """Raise the pixel values to the power `gamma`, after clamping them to a small positive minimum."""
    return np.maximum(image, 1e-4) ** np.float32(gamma)


def to_uint8(image: Pixels) -> NDArray[np.uint8]:
    """Convert a float image in [0, 1] to uint8, clipping values outside that range."""
    return cv2.convertScaleAbs(np.maximum(image, 0), alpha=255)


def to_float32(image: NDArray[np.uint8]) -> Pixels:
    """Convert a uint8 image to float32 in [0, 1]."""
    return image.astype(np.float32) / 255


def create_rectangle_mask(side: int, bounds: tuple[float, float, float, float], radius: float = 0) -> Pixels:
    """Return the opacity of a rounded rectangle. `bounds` and `radius` are fractions of `side`."""
    left, top, right, bottom = bounds
    x, y = get_coordinate_grid(side)
    distance_x = np.abs(x - float(left + right) / 2) - float((right - left) / 2 - radius)
    distance_y = np.abs(y - float(top + bottom) / 2) - float((bottom - top) / 2 - radius)
    distance = cv2.magnitude(np.maximum(distance_x, 0), np.maximum(distance_y, 0)) + np.minimum(
        np.maximum(distance_x, distance_y), 0
    )
    return np.clip(0.5 - (distance - float(radius)) * side, 0, 1)


def warp_random_perspective(
    image: Pixels, rng: Generator, skew: float, degrees: float, center: tuple[float, float] = (0.5, 0.5)
) -> Pixels:
    """Rotate `image` about `center` and jitter its corners, with the standard deviations `degrees` and `skew`."""
    side = len(image)
    square = np.array([[0, 0], [side, 0], [side, side], [0, side]], np.float32)
    rotation = cv2.getRotationMatrix2D((center[0] * side, center[1] * side), rng.normal(0, degrees), 1)
    warped_corners = cv2.transform(square[None], rotation)[0] + rng.normal(0, skew * side, (4, 2)).astype(np.float32)
    matrix = cv2.getPerspectiveTransform(square, warped_corners)
    return cv2.warpPerspective(image, matrix, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def create_text_mask(rng: Generator, side: int, x: float, y: float, height: float) -> Pixels:
    """Return the opacity of a random word, for a sign, a shirt or a toolbar."""
    plane = np.zeros((side, side), np.uint8)
    word = "".join(rng.choice(list("ABCDEGHKLMNOPRSTaeinorstu 0123:"), rng.integers(3, 11)))
    scale = height * side / 22
    origin = (round(x * side), round(y * side))
    cv2.putText(plane, word, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, 255, max(round(2 * scale), 1), cv2.LINE_AA)
    return to_float32(plane)
