"""A batch of a stream, with the source model's outputs. All methods on one stream share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from spooflens.core.media.boxes import Crop
from spooflens.core.models.base import Tensors, compute_live_logit
from spooflens.core.models.grad_cam import compute_signed_grad_cam
from spooflens.core.models.trained_model import TrainedModel


@dataclass(frozen=True)
class StreamBatch:
    """The input of `Adapter.step`. Every tensor except `inputs` is on the CPU.

    Attributes:
        positions: The index of each face in the stream.
        crops: The face crops.
        inputs: The head's inputs, on the model's device.
        log_odds: [B], the live logit minus the threshold's logit, which is 0 at the decision boundary.
        features: [B, D], the input of a `Correction`.
        feature_map: [B, H, W], the mean activation magnitude of the last layer.
        attribution: [B, H, W], signed Grad-CAM maps. Each sums to the face's `log_odds`.
    """

    positions: list[int]
    crops: Sequence[Crop]
    inputs: Tensors
    log_odds: Tensor
    features: Tensor
    feature_map: Tensor
    attribution: Tensor

    @classmethod
    @torch.enable_grad()
    def from_head_inputs(
        cls, source: TrainedModel, positions: list[int], crops: Sequence[Crop], inputs: Tensors
    ) -> Self:
        """Run the head of `source` on `inputs`, and return the batch with its outputs."""
        head = source.network.head
        head_output = head({name: tensor.detach().requires_grad_() for name, tensor in inputs.items()})
        logits = compute_live_logit(head_output.logits) - source.threshold_logit
        maps = compute_feature_map(head_output.activation), compute_signed_grad_cam(head_output.activation, logits)
        outputs = (logits, head.get_features(inputs, head_output), *maps)
        return cls(positions, crops, inputs, *(tensor.detach().cpu() for tensor in outputs))


def compute_feature_map(activation: Tensor) -> Tensor:
    """Return the mean of `abs(activation)` over channels. Without `abs`, a transformer's signed channels cancel."""
    return activation.detach().abs().mean(dim=1)
