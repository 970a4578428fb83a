"""The configuration from which an untrained network is built."""

from typing import Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from spooflens.core.media.boxes import CROP_SIZE, DEFAULT_MARGIN
from spooflens.core.media.crop_spec import CropShape, CropSpec
from spooflens.core.utils.config import Settings

IMAGENET_MEAN, IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # for RGB in [0, 255]
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)  # for RGB in [0, 1]
CLIP_HEAD_WIDTH = 64

Activation = Literal["quick_gelu", "gelu"]


class ModelConfig(Settings):
    """A network's architecture, backbone, crop and hyperparameters. Its field names are stored in model files."""

    arch: str = "cfpl"
    backbone: str = Field(default="ViT-B-32", pattern=r"^\w[\w.-]*$")
    margin: float = Field(default=DEFAULT_MARGIN, ge=0.5, le=8, description="side of the crop, in face sizes")
    shape: CropShape = Field(
        default="square", description="wide is clipped to the picture; box keeps the face's aspect"
    )
    crop_size: int = Field(default=CROP_SIZE, ge=8, le=1024, description="side of the crop, in pixels")
    queries: int = Field(default=16, ge=1, le=75, description="length of a prompt")
    depth: int = Field(default=1, ge=1, le=24, description="blocks in each Q-Former")
    prompts: Literal["both", "content", "style"] = "both"
    matching: Literal["linear", "product", "off"] = Field(default="linear", description="the prompt-text matching head")
    style_mixing: bool = True
    gate: bool = True
    statistic_layers: tuple[int, ...] = Field(
        default=(), description="layers, from 1, whose patch statistics add to the logits"
    )
    grid: int | None = Field(default=None, ge=2, le=32, description="patches along a side, if not the backbone's own")
    shortcut: bool = Field(
        default=False,
        description="prompts read the last block's input, and after training linear layers replace the text encoder",
    )
    close_expert: bool = Field(default=False, description="tight crops have their own term on the patch statistics")
    captions: int = Field(default=0, ge=0, le=1024, description="sentences about each class that add to the logits")
    imagenet_pixels: bool = Field(
        default=False, description="a ResNet's pixels are normalised as ImageNet's were, and not min-max scaled"
    )
    adapted: bool = Field(
        default=False, description="the head has its own copy of the last block, as adaptation leaves it"
    )
    corrections: tuple[Annotated[int, Field(ge=1, le=2**16)], ...] = Field(
        default=(), max_length=64, description="widths of the terms that calibration and `guarded` have added"
    )
    activation: Activation = Field(default="quick_gelu", description="what a CLIP backbone was pretrained with")

    @model_serializer(mode="wrap")
    def _omit_default_activation(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Keep the fingerprints of checkpoints and cached results that were computed without this field."""
        return {name: value for name, value in serialize(self).items() if (name, value) != ("activation", "quick_gelu")}

    @property
    def crop_spec(self) -> CropSpec:
        """How faces are cropped for this network."""
        return CropSpec(self.margin, self.shape, self.crop_size)


INTERNAL_CONFIG_FIELDS = frozenset(
    {"grid", "shortcut", "close_expert", "captions", "imagenet_pixels", "adapted", "corrections", "activation"}
)
"""Fields that only the pretrained recipes, calibration and adaptation set. Users cannot set them."""
