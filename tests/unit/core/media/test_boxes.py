import pytest
from PIL import Image

from spooflens.core.media.boxes import Box


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, -90])
def test_box_rotation_matches_image_rotation(degrees):
    image, box = Image.new("L", (40, 30)), Box(3, 5, 11, 7)
    image.paste(255, box.corners)
    assert box.rotate(degrees, image.size).corners == image.rotate(degrees, expand=True).getbbox()
