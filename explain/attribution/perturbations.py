"""Image perturbations for what-if analysis: those that a camera or an upload could introduce."""

import io

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from pydantic import Field

from spooflens.core.media.boxes import Crop
from spooflens.core.utils.config import Settings

UNCOMPRESSED = 100


class Perturbation(Settings):
    """The strength of each perturbation. The defaults leave the crop unchanged."""

    blur: float = Field(default=0, ge=0, le=8, description="radius in the crop's pixels")
    jpeg: int = Field(default=UNCOMPRESSED, ge=1, le=UNCOMPRESSED, description="quality")
    brightness: float = Field(default=1, ge=0.2, le=2)
    margin: float = Field(default=1, ge=0.3, le=2, description="times the model's own")


def apply_perturbation(crop: Crop, perturbation: Perturbation) -> Crop:
    """Apply brightness, blur and JPEG compression, in a camera's order. The caller applies `margin` when it crops."""
    image = ImageEnhance.Brightness(Image.fromarray(crop)).enhance(perturbation.brightness)
    image = image.filter(ImageFilter.GaussianBlur(perturbation.blur))
    if perturbation.jpeg < UNCOMPRESSED:
        image.save(encoded := io.BytesIO(), "JPEG", quality=perturbation.jpeg)
        image = Image.open(encoded)
    return np.array(image)
