import numpy as np
import pytest
from PIL import Image

from spooflens.core.media.boxes import Box
from spooflens.core.media.crop_spec import SQUARE_CROP
from spooflens.core.media.image_quality import check_face_quality


@pytest.mark.parametrize(("background_level", "expected"), [(180, []), (253, ["background_overexposed"])])
def test_overexposed_background_gets_warning(background_level, expected):
    image, face = Image.new("RGB", (400, 400), (background_level,) * 3), Box(150, 150, 100, 100)
    image.paste(Image.fromarray(np.random.default_rng(0).integers(60, 180, (100, 100, 3), np.uint8)), face.corners)
    assert check_face_quality(SQUARE_CROP.crop(image, face), face, image.size, SQUARE_CROP) == expected
