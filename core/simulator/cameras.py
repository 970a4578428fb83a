"""The simulated camera. Both classes use it, so that its artifacts are independent of the label."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from spooflens.core.simulator.image_ops import (
    Pixels,
    adjust_gamma,
    adjust_saturation,
    apply_gains,
    blur,
    compute_channel_gains,
    sample_log_uniform,
    to_rgb,
    to_uint8,
)

MIDDLE_GRAY = 0.48


@dataclass(frozen=True)
class Camera:
    """The parameters of a simulated camera. The defaults add only slight noise and JPEG compression."""

    metering: float = 0.0
    """The strength of auto-exposure on the scene's mean brightness, from 0 to 1."""
    exposure: float = 1.0
    gamma: float = 1.0
    warmth: float = 0.0
    green_tint: float = 0.0
    saturation: float = 1.0
    black_level: float = 0.0
    """The output for black: above 0 with lens flare, below 0 with a steep tone curve."""
    resolution: float = 1.0
    """Sensor pixels per output pixel, along one side."""
    defocus: float = 0.0
    motion_blur: float = 0.0
    noise: float = 0.005
    sharpening: float = 0.0
    jpeg_quality: int = 92

    def capture(self, scene: Pixels, rng: Generator) -> NDArray[np.uint8]:
        """Return the 8-bit RGB image of `scene` after blur, exposure, noise, sharpening and JPEG compression."""
        side = len(scene)
        sensor_side = round(side * self.resolution)
        image = _apply_motion_blur(blur(scene, self.defocus), self.motion_blur, rng)
        image = cv2.resize(image, (sensor_side, sensor_side), interpolation=cv2.INTER_AREA)
        gain = self.exposure * min(MIDDLE_GRAY / (float(image.mean()) + 0.01), 2) ** self.metering
        image = np.minimum(apply_gains(image, gain * compute_channel_gains(self.warmth, self.green_tint)), 1)
        image = self.black_level + (1 - self.black_level) * adjust_saturation(
            adjust_gamma(image, self.gamma), self.saturation
        )
        chroma_noise = cv2.resize(
            rng.standard_normal((sensor_side // 3, sensor_side // 3, 3), np.float32), (sensor_side, sensor_side)
        )
        image += self.noise * (to_rgb(rng.standard_normal((sensor_side, sensor_side), np.float32)) + 0.6 * chroma_noise)
        image += self.sharpening * (image - cv2.GaussianBlur(image, (0, 0), 1.2))
        bgr_image = cv2.cvtColor(to_uint8(image), cv2.COLOR_RGB2BGR)
        _, encoded = cv2.imencode(".jpg", bgr_image, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
        return cv2.resize(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), (side, side), interpolation=cv2.INTER_CUBIC)


def sample_camera(rng: Generator, close_up: bool = False) -> Camera:
    """Sample a camera, with a quality between a phone's and a poor webcam's.

    Wide frames get larger exposure and color errors than close-ups, so that a model classifies them by edges and hands
    rather than by tone.

    Args:
        rng: The random generator.
        close_up: Simulate a tight face crop, which is upscaled from fewer pixels.
    """
    severity = 1.0 if close_up else 1.4
    normal_range, overexposed_range = (0.72**severity, 1.4**severity), (1.2, 1.4) if close_up else (1.5, 2.1)
    return Camera(
        metering=0 if close_up else rng.uniform(0, 1),
        exposure=sample_log_uniform(rng, *rng.choice([normal_range, (0.3, 0.7), overexposed_range], p=[0.8, 0.1, 0.1])),
        gamma=sample_log_uniform(rng, 0.8, 1.25),
        warmth=rng.normal(0.01, 0.06 * severity),
        green_tint=rng.normal(0.005, 0.025),
        saturation=sample_log_uniform(rng, 0.7, 1.2),
        black_level=rng.normal(0.015, 0.035) * severity if close_up or rng.random() < 0.9 else rng.uniform(0.1, 0.25),
        resolution=min(sample_log_uniform(rng, 0.3 if close_up else 0.6, 1.6), 1),
        defocus=sample_log_uniform(rng, 0.2, 2.2 if close_up else 0.8),
        motion_blur=rng.uniform(2, 9 if close_up else 4) * (rng.random() < 0.15),
        noise=sample_log_uniform(rng, 0.001, 0.02),
        sharpening=rng.uniform(0, 1.3) * (rng.random() < 0.5),
        jpeg_quality=int(rng.integers(50, 100)),
    )


def _apply_motion_blur(image: Pixels, length: float, rng: Generator) -> Pixels:
    if not length:
        return image
    radius = int(length)
    x, y = np.clip(rng.normal(0, length / 2, 2), -radius, radius).round().astype(int).tolist()
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    cv2.line(kernel, (radius - x, radius - y), (radius + x, radius + y), 1)
    return cv2.filter2D(image, -1, kernel / kernel.sum())
