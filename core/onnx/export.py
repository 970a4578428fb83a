"""Write a model as one self-contained ONNX file, with its preprocessing, threshold and face detector as metadata."""

import base64
import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.labels import CLASSES

if TYPE_CHECKING:
    from spooflens.core.onnx.conversion import BaseConversion

EXPORT_SUFFIX = ".onnx"
DETECTOR_KEY_PREFIX = "detector."
CHECKSUM_LENGTH = 64
SQUARE_DESCRIPTION = "a square of side margin * sqrt(face width * face height), centred on the face"
CROP_DESCRIPTIONS = {
    "square": (
        f"Cut {SQUARE_DESCRIPTION}, shrunk and moved to stay inside the picture. Resize it with Pillow's bicubic filter"
    ),
    "wide": f"Cut {SQUARE_DESCRIPTION}, clipped to the picture. Resize it with Pillow's bicubic filter",
    "box": "Cut margin times the face box, shrunk and moved to stay inside the picture. Resize it with cv2.resize",
}


def write_onnx_export(conversion: "BaseConversion", model_info: ModelInfo, engine: str, path: Path) -> None:
    """Write the export to `path` atomically.

    Args:
        conversion: The converted network.
        model_info: Provides the crop spec and the threshold.
        engine: The precision that `conversion` was built with, `"int8"` or `"fp32"`.
        path: The ONNX file to write.
    """
    from spooflens.core.onnx.builders.mtcnn import build_detector_graphs

    crop_description = CROP_DESCRIPTIONS[model_info.crop_spec.shape]
    metadata = {
        "preprocessing": f"Upright sRGB. {crop_description} to crop_size. uint8 [N, height, width, RGB].",
        "crop_size": str(model_info.crop_spec.size),
        "margin": str(model_info.crop_spec.margin),
        "shape": model_info.crop_spec.shape,
        "classes": json.dumps(CLASSES),
        "threshold": repr(model_info.threshold),
        "verdict": "live when p_live >= threshold",
        "engine": engine,
        **{
            DETECTOR_KEY_PREFIX + name: base64.b64encode(graph).decode()
            for name, graph in build_detector_graphs().items()
        },
        "checksum": "0" * CHECKSUM_LENGTH,  # must be last: these are the final bytes of the file
    }
    content = conversion.serialize_model(metadata)[:-CHECKSUM_LENGTH]
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content + compute_export_checksum(content))


def compute_export_checksum(content: bytes | memoryview) -> bytes:
    """Return the hexadecimal SHA-256 of `content`, which is an export without its last `CHECKSUM_LENGTH` bytes."""
    return hashlib.sha256(content).hexdigest().encode()
