"""The input of every attribution method: one crop and one model."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor

from spooflens.core.inference.model_loader import LoadedModel
from spooflens.core.media.boxes import Crop
from spooflens.core.models.base import Network
from spooflens.core.scoring.scorer import CropScorer
from spooflens.explain.attribution.rollout_config import RolloutSettings
from spooflens.explain.attribution.tracing import ForwardTrace, trace_forward

DEFAULT_GRID_SIZE = 8  # for a model that exposes no layers


class AttributionProbe:
    """One crop and one model, with a cached forward pass that all attribution methods share.

    Args:
        scorer: Computes the logits for black-box methods.
        network: The torch network, or None if the model does not support gradients.
        crop: The face to explain.
        rollout: The settings of attention rollout.
    """

    def __init__(
        self, scorer: CropScorer, network: Network | None, crop: Crop, rollout: RolloutSettings | None = None
    ) -> None:
        self._scorer, self._network = scorer, network
        self.model_info, self.crop = scorer.model_info, crop
        self.rollout = rollout or RolloutSettings()

    @classmethod
    def from_loaded_model(cls, loaded: LoadedModel, crop: Crop, rollout: RolloutSettings | None = None) -> Self:
        """Create a probe for `crop`. It includes the PyTorch network only if the model supports gradients."""
        return cls(
            loaded.scorer, loaded.model.network if loaded.model_info.supports("gradients") else None, crop, rollout
        )

    @property
    def network(self) -> Network:
        self.model_info.require("gradients", "this map")
        assert self._network is not None
        return self._network

    def to_tensor(self, crop: Crop) -> Tensor:
        """Return `crop` as a float32 batch [1, H, W, 3] on the network's device."""
        return torch.from_numpy(crop.astype(np.float32))[None].to(self._network.device if self._network else "cpu")

    @cached_property
    @torch.enable_grad()
    def trace(self) -> ForwardTrace:
        return trace_forward(self.network, self.to_tensor(self.crop))

    @property
    def grid_size(self) -> int:
        """The side length of the network's activation map, in patches."""
        return self.trace.head_output.activation.shape[-1] if self._network else DEFAULT_GRID_SIZE

    @cached_property
    def baseline(self) -> Crop:
        """The reference image that replaces removed regions: the crop's mean color."""
        return np.full_like(self.crop, self.crop.mean(axis=(0, 1)).round())

    def compute_logits(self, crops: Sequence[Crop]) -> Tensor:
        """Return the live logits minus the threshold's logit, from the same backend as the verdicts."""
        return torch.from_numpy(self._scorer.compute_logits(crops) - self.model_info.threshold_logit).float()
