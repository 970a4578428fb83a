"""What a model declares about itself: its crop, threshold, capabilities and provenance."""

from dataclasses import dataclass, field
from typing import Any, Literal

from spooflens.core.media.crop_spec import SQUARE_CROP, CropSpec
from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.logits import logit

Capability = Literal["features", "gradients", "attention", "content prompt", "style prompt", "gate"]
"""What a model provides in addition to a score. One with `gradients` has a torch network, so it can be adapted."""


@dataclass(frozen=True)
class ModelInfo:
    """The properties of a model that callers may depend on, whichever backend runs it.

    Attributes:
        crop_spec: How faces must be cropped for the model.
        threshold: The lowest `p_live` that gives the verdict `live`.
        capabilities: What the model provides in addition to a score.
        provenance: The model's history: training data, settings, and the source of its threshold.
    """

    crop_spec: CropSpec = SQUARE_CROP
    threshold: float = 0.5
    capabilities: frozenset[Capability] = frozenset()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def threshold_logit(self) -> float:
        return logit(self.threshold)

    def supports(self, capability: Capability) -> bool:
        """Return whether the model has `capability`."""
        return capability in self.capabilities

    def require(self, capability: Capability, purpose: str) -> None:
        """Raise `UsageError` unless the model supports `capability`. `purpose` names the operation in the message."""
        if not self.supports(capability):
            raise UsageError(f"this model exposes no {capability}, which {purpose} needs; choose another model")
