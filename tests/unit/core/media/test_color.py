import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from spooflens.core.media.hdr import HLG, PQ
from spooflens.core.media.image_io import read_image

BT2020 = 9
DISPLAY_P3_COLORANTS = {
    b"rXYZ": (0.5151, 0.2412, -0.0011),
    b"gXYZ": (0.292, 0.6922, 0.0419),
    b"bXYZ": (0.1571, 0.0666, 0.7841),
}


def encode_color(color, file_format, **options):
    Image.new("RGB", (64, 64), color).save(file := io.BytesIO(), file_format, **options)
    return file.getvalue()


def build_profile(colorants):
    """Return LittleCMS's sRGB profile, which keeps its name, with other primaries."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in colorants.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 65536) for value in xyz))
    return bytes(profile)


@pytest.mark.parametrize(("colorants", "expected"), [({}, (200, 120, 90)), (DISPLAY_P3_COLORANTS, (213, 115, 82))])
def test_icc_profile_is_identified_by_content_not_name(colorants, expected):
    content = encode_color((200, 120, 90), "PNG", icc_profile=build_profile(colorants))
    assert read_image(content).image.getpixel((0, 0)) == pytest.approx(expected, abs=2)


def encode_hdr(level, file_format, transfer):
    if file_format == "HEIF":
        return encode_color((level,) * 3, "HEIF", transfer_characteristics=transfer, color_primaries=BT2020)
    if file_format == "PNG":
        (chunks := PngImagePlugin.PngInfo()).add(b"cICP", bytes([BT2020, transfer, 0, 1]))
        return encode_color((level,) * 3, "PNG", pnginfo=chunks)
    content = bytearray(encode_color((level,) * 3, "AVIF"))
    struct.pack_into(">2H", content, content.index(b"colrnclx") + 8, BT2020, transfer)
    return content


@pytest.mark.parametrize("file_format", ["HEIF", "PNG", "AVIF"])
@pytest.mark.parametrize(("transfer", "gray", "white"), [(HLG, 0.38, 0.75), (PQ, 0.38, 0.58)])
def test_hdr_photo_is_tone_mapped(file_format, transfer, gray, white):
    """The signal levels are BT.2408's reference levels for a gray card and for paper."""
    images = [read_image(encode_hdr(round(255 * level), file_format, transfer)).image for level in (gray, white)]
    assert list(map(np.mean, images)) == pytest.approx([108, 247], abs=3)
