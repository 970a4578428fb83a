"""A `Correction` as a torch module, so that attribution maps, model files and ONNX exports include it."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from spooflens.core.scoring.correction import Correction
from spooflens.core.utils.arrays import MIN_NORM


class CorrectionLayer(nn.Module):
    """A linear function of the head's features, clamped to `bounds`, that is added to the live logit."""

    normalised: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.zeros(width))
        self.bias = nn.Parameter(torch.zeros(()))
        self.bounds = nn.Parameter(torch.zeros(2))
        self.register_buffer("normalised", torch.tensor(True))  # the default for format 1, which omits it

    @classmethod
    def from_correction(cls, correction: Correction) -> Self:
        """Return a frozen layer with the values of `correction`."""
        layer = cls(len(correction.direction)).requires_grad_(False)
        layer.load_state_dict({name: torch.tensor(value) for name, value in vars(correction).items()})
        return layer

    def forward(self, features: Tensor) -> Tensor:
        inputs = torch.where(self.normalised, F.normalize(features, dim=1, eps=MIN_NORM), features)
        return (inputs @ self.direction + self.bias).clamp(self.bounds[0], self.bounds[1])
