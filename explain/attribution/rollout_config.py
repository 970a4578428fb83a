"""The settings of attention rollout."""

from typing import Literal

from pydantic import Field

from spooflens.core.utils.config import Settings


class RolloutSettings(Settings):
    """How attention rollout fuses heads, which weights it discards, and which layers it spans, counted from 1."""

    fusion: Literal["mean", "max", "min"] = Field(default="mean", description="how the heads are joined")
    discard: float = Field(default=0.0, ge=0, lt=1, description="share of each token's weakest links that is dropped")
    first_layer: int = Field(default=1, ge=1)
    last_layer: int | None = Field(
        default=None, ge=1, description="the model's last, if it is not given or lies past it"
    )
