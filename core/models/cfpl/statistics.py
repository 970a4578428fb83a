"""Additions to CFPL: linear terms on the patch statistics of several layers."""

import torch
from torch import Tensor, nn


class StatisticsClassifier(nn.Module):
    """A linear logit term on standardized patch statistics.

    The buffers `centre` and `spread` are the mean and the std. Their names are stored in model files.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.weight = nn.Parameter(torch.zeros(2, width))

    def fit_scale(self, statistics: Tensor) -> None:
        """Set the mean and the std from `statistics` [N, width]."""
        self.centre = statistics.mean(dim=0)
        self.spread = statistics.std(dim=0, correction=0).clamp(min=1e-3)

    def standardize(self, statistics: Tensor) -> Tensor:
        """Standardize to an L2 norm of about 1, so that this layer can use the other layers' learning rate."""
        return (statistics - self.centre) / self.spread / len(self.centre) ** 0.5

    def forward(self, statistics: Tensor) -> Tensor:
        return self.standardize(statistics) @ self.weight.T


class CloseExpert(nn.Module):
    """A separate logit term for tight crops, blended in by the predicted probability that a crop is tight.

    A tight crop shows no background, so only tone and texture reveal an attack.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.closeness, self.classifier = nn.Linear(width, 1), nn.Linear(width, 2)
        for weight in self.parameters():
            nn.init.zeros_(weight)

    def forward(self, standardized: Tensor, wide_logits: Tensor) -> Tensor:
        return wide_logits + self.closeness(standardized).sigmoid() * (self.classifier(standardized) - wide_logits)
