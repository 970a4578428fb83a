"""The preprocessing and output settings of an external ONNX model, which its file does not specify."""

from typing import Annotated, Literal

from pydantic import Field

from spooflens.core.utils.config import Settings

OutputKind = Literal["logits", "probabilities"]


class ExternalOnnxConfig(Settings):
    """How inputs are prepared for an external ONNX graph, and how its output is interpreted.

    A pixel from 0 to 255 is passed to the graph as `(pixel * scale - mean) / std`.
    """

    crop_height: int | None = Field(default=None, ge=8, le=1024)
    """The crop's height in pixels, if it differs from the width."""
    bgr: bool = False
    scale: float = Field(default=1 / 255, gt=0)
    mean: tuple[float, ...] = Field(default=(0,), min_length=1, max_length=3)
    std: tuple[Annotated[float, Field(gt=0)], ...] = Field(default=(1,), min_length=1, max_length=3)
    """One number, or one for each channel in the graph's order."""
    output: str = ""
    output_kind: OutputKind = "logits"
    live_index: int = Field(default=0, ge=0)
    spoof_score: bool = False
    """Whether the output is a single value that is high for an attack."""
