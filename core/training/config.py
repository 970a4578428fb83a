"""Training settings and presets."""

import math
from typing import Any, Literal, Self

from pydantic import Field

from spooflens.core.checkpoints.architectures import get_architecture
from spooflens.core.checkpoints.model_config import INTERNAL_CONFIG_FIELDS, ModelConfig
from spooflens.core.utils.config import Settings
from spooflens.core.utils.errors import UsageError

HoldOut = Literal["domains", "subjects", "clips", "none"]


class ImprovementSettings(Settings):
    """The settings of `train --from`, which fits a correction to an existing model."""

    caution: float = Field(default=1, ge=0.01, le=100, description="above 1 it stays nearer to the old model")
    hold_out: HoldOut = Field(default="domains", description="the widest groups held out, where there is no dev split")
    seed: int = Field(default=0, ge=0, lt=2**63, description="deals the groups to their turns")


class TrainingSettings(Settings):
    """The settings for training a network from its backbone."""

    steps: int = Field(default=500, ge=1, description="updates of the weights")
    epochs: int | None = Field(default=None, ge=1, description="passes over the faces; when set, it decides the steps")
    batch_size: int = Field(default=12, ge=2, description="faces in a step, over all processes")
    learning_rate: float = Field(default=1e-3, gt=0, description="peak rate of the new layers")
    prompt_rate: float = Field(default=1, gt=0, description="share of that rate for the Q-Formers and the gate")
    encoder_learning_rate: float = Field(default=1e-5, gt=0, description="peak rate of the image encoder")
    final_learning_rate: float = Field(default=1e-6, ge=0, description="where the cosine decay ends")
    warm_up: float = Field(default=0.1, ge=0, le=1, description="share of the steps")
    weight_decay: float = Field(default=0.05, ge=0, description="AdamW's")
    tune: Literal["none", "tail", "all"] = Field(default="tail", description="how much of the image encoder learns")
    views: int = Field(default=3, ge=1, description="cached views of each face, the plain one included")
    hold_out: HoldOut = Field(
        default="domains", description="the widest group kept aside for the threshold, where there is no dev split"
    )
    mixed_precision: bool = Field(default=True, description="where the processor is faster with it")
    cache_gb: float = Field(default=20, ge=0, description="cap on the workspace's cached features")
    checkpoint_seconds: float = Field(default=120, ge=0, description="time between checkpoints")
    seed: int = Field(default=0, ge=0, lt=2**63, description="the same seed gives the same run")

    def resolve_steps(self, face_count: int) -> Self:
        """Return the settings with `steps` computed from `epochs` and `face_count`, if `epochs` is set."""
        return self.with_changes(steps=math.ceil(self.epochs * face_count / self.batch_size)) if self.epochs else self


FINGERPRINT_EXCLUDED_SETTINGS = {"cache_gb", "checkpoint_seconds"}

PRESETS = {
    "quick": (
        ModelConfig(backbone="ViT-B-32", queries=8, matching="product"),
        TrainingSettings(learning_rate=3e-3, prompt_rate=0.005, encoder_learning_rate=1e-6),
    ),
    "paper": (ModelConfig(backbone="ViT-B-16"), TrainingSettings(epochs=500, tune="all", learning_rate=1e-4)),
}


def resolve_preset(preset: str = "quick", arch: str = "cfpl", **changes: Any) -> tuple[ModelConfig, TrainingSettings]:
    """Return the model configuration and training settings of a preset.

    Args:
        preset: A key of `PRESETS`.
        arch: The name of the architecture.
        **changes: Overrides for fields of `ModelConfig` or `TrainingSettings`.

    Raises:
        UsageError: The preset, the architecture or a setting is unknown, or a value is invalid.
    """
    if str(preset) not in PRESETS:
        raise UsageError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    valid_names = [
        name
        for name in (*ModelConfig.model_fields, *TrainingSettings.model_fields)
        if name not in INTERNAL_CONFIG_FIELDS
    ]
    if unknown := [name for name in changes if name not in valid_names]:
        raise UsageError(f"unknown setting {unknown[0]!r}; choose from {', '.join(valid_names)}")
    config, settings = PRESETS[preset]
    arch_info = get_architecture(str(arch))  # a value parsed from a file or the CLI may be a list
    config = config.with_changes(
        arch=arch, backbone=arch_info.backbone or config.backbone, imagenet_pixels=arch == "resnet18"
    )
    model_changes = {name: value for name, value in changes.items() if name in ModelConfig.model_fields}
    training_changes = {name: value for name, value in changes.items() if name not in model_changes}
    if "steps" in training_changes:
        training_changes.setdefault("epochs", None)
    config = config.with_changes(**model_changes)
    config = config.with_changes(
        backbone=config.backbone.removesuffix(arch_info.backbone_suffix) + arch_info.backbone_suffix
    )
    return config, settings.with_changes(**training_changes)
