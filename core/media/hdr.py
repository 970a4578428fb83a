"""Tone mapping of HDR video frames and photos to standard dynamic range.

The transfer functions are those of ITU-R BT.2100. As in BT.2408, the reference white is 203 cd/m².
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

HLG, PQ = 18, 16  # transfer characteristics, by their code points in ITU-T H.273
BT709, DISPLAY_P3 = 1, 12  # color primaries, likewise
REFERENCE_WHITE, HLG_PEAK, PQ_PEAK = 203, 1000, 10_000  # cd/m²
HLG_GAMMA, DISPLAY_GAMMA = 1.2, 2.4
KNEE = 0.7  # fraction of the reference white; brighter light is compressed, so that highlights keep their detail
STRIP_ROWS = 64  # converted at a time, to stay in the CPU cache
LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)

TO_BT709 = {
    BT709: np.eye(3, dtype=np.float32),
    DISPLAY_P3: np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]], np.float32),
}


def apply_tone_mapping(signal: NDArray[np.uint16], transfer: int, primaries: int) -> Image.Image:
    """Convert an HDR signal to an 8-bit image with BT.709 primaries.

    Args:
        signal: RGB values [height, width, 3] over the full 16-bit range.
        transfer: `HLG` or `PQ`.
        primaries: The H.273 code point of the color primaries. An unknown one is treated as BT.2020.
    """
    pixels = np.empty(signal.shape, np.uint8)
    for top in range(0, len(signal), STRIP_ROWS):
        light: np.ndarray = _build_linearization_table(transfer)[signal[top : top + STRIP_ROWS]]
        if transfer == HLG:
            light *= HLG_PEAK * (light @ LUMINANCE)[..., None] ** (HLG_GAMMA - 1)
        light = np.maximum(light @ TO_BT709.get(primaries, BT2020_TO_BT709).T, 0) / REFERENCE_WHITE
        light = np.minimum(light, KNEE) + (1 - KNEE) * np.tanh(np.maximum(light - KNEE, 0) / (1 - KNEE))
        pixels[top : top + STRIP_ROWS] = (255 * light ** (1 / DISPLAY_GAMMA)).round()
    return Image.fromarray(pixels)


@cache
def _build_linearization_table(transfer: int) -> NDArray[np.float32]:
    """Map each 16-bit value to linear light: in cd/m² for PQ, and scene light from 0 to 1 for HLG."""
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        root = signal ** (32 / 2523)
        light = PQ_PEAK * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    return light.astype(np.float32)
