"""Conversion of decoded pixels to 8-bit sRGB: bit depth, transparency, HDR curves and ICC profiles."""

import io
import re
from functools import lru_cache
from itertools import product
from typing import IO

import numpy as np
from PIL import Image, ImageCms

from spooflens.core.media.hdr import HLG, PQ, apply_tone_mapping

HEADER_BYTES = 1 << 16
SRGB_TOLERANCE = 2  # 8-bit levels; the sRGB profiles in use differ from each other by rounding
# Each pattern captures the H.273 code points of the color primaries and of the transfer characteristics.
ICC_CODE_POINTS = re.compile(rb"cicp\0{4}(.)(.)", re.DOTALL)
HEADER_CODE_POINTS = {
    "PNG": re.compile(rb"\0\0\0\x04cICP(.)(.)", re.DOTALL),
    "AVIF": re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL),  # the first box is the primary image's, not a gain map's
}


def attach_code_points(image: Image.Image, file: IO[bytes]) -> None:
    """Add the color code points of a PNG or AVIF file to `image.info`, since Pillow does not report them.

    Args:
        image: The opened image. It gets the `nclx_profile` entry that pillow-heif gives a HEIC image.
        file: The image's file. Its position is preserved.
    """
    if pattern := HEADER_CODE_POINTS.get(image.format or ""):
        position = file.tell()
        file.seek(0)
        if match := pattern.search(file.read(HEADER_BYTES)):
            image.info["nclx_profile"] = {"color_primaries": ord(match[1]), "transfer_characteristics": ord(match[2])}
        file.seek(position)


def convert_to_srgb(image: Image.Image) -> Image.Image:
    """Return an 8-bit sRGB copy of `image` without metadata, which outlives the image's file."""
    profile, (primaries, transfer) = image.info.get("icc_profile"), _get_code_points(image)
    if image.mode.startswith("I"):  # convert() would clip 16-bit values to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    elif image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        image = Image.fromarray((values * (255 if values.max() <= 1 else 1)).clip(0, 255).round().astype(np.uint8))
    elif image.has_transparency_data:  # hidden pixels must not be scored
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    if transfer in (HLG, PQ):
        image = apply_tone_mapping(np.asarray(image.convert("RGB")) * np.uint16(257), transfer, primaries)
    elif profile and image.mode in ("RGB", "CMYK") and not (image.mode == "RGB" and _is_srgb(profile)):
        image = _apply_profile(image, profile)
    image = image.convert("RGB")
    image.info = {}  # no metadata, such as a location, travels on with a crop
    return image


def _get_code_points(image: Image.Image) -> tuple[int, int]:
    """Return the color primaries and the transfer characteristics, or zeros if the image declares none."""
    if match := ICC_CODE_POINTS.search(image.info.get("icc_profile") or b""):
        return ord(match[1]), ord(match[2])
    nclx = image.info.get("nclx_profile", {})
    return nclx.get("color_primaries", 0), nclx.get("transfer_characteristics", 0)


@lru_cache(maxsize=16)
def _is_srgb(profile: bytes) -> bool:
    """Test what the profile does, since some Display P3 profiles have "sRGB" in their name."""
    colors = np.array([list(product(range(0, 256, 51), repeat=3))], np.uint8)
    converted = np.asarray(_apply_profile(Image.fromarray(colors), profile), int)
    return bool(np.abs(converted - colors).max() <= SRGB_TOLERANCE)


def _apply_profile(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB") or image
    except ImageCms.PyCMSError:  # viewers ignore an invalid profile too
        return image
