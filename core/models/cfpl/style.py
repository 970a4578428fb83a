"""CFPL's content and style features (eq. 1) and its style mixing (eq. 5)."""

import torch
from torch import Tensor

MIXING_ALPHA = 0.1
MIXING_PROBABILITY = 0.5


def compute_content_feature(tokens: Tensor, statistics: Tensor) -> Tensor:
    """Return the instance-normalized patch tokens (v − μ) / σ of one layer: [B, N, C]."""
    mean, std = statistics[:, None].chunk(2, dim=-1)
    return (tokens[:, 1:] - mean) / std


def compute_style_feature(statistics: Tensor) -> Tensor:
    """Average the patch statistics over layers into one token: [B, L, 2C] to [B, 1, 2C]."""
    return statistics.mean(dim=1, keepdim=True)


def mix_styles(statistics: Tensor, partner_indices: Tensor, weights: Tensor) -> Tensor:
    """Return λ · statistics + (1 − λ) · the partner's, with one partner and one λ per face for all layers."""
    weights = weights[:, None, None]
    return weights * statistics + (1 - weights) * statistics[partner_indices]


def mix_styles_randomly(statistics: Tensor) -> Tensor:
    """With probability `MIXING_PROBABILITY`, mix styles with random partners and Beta-distributed weights."""
    if torch.rand(()) >= MIXING_PROBABILITY:
        return statistics
    weights = torch.distributions.Beta(MIXING_ALPHA, MIXING_ALPHA).sample((len(statistics),))
    return mix_styles(statistics, torch.randperm(len(statistics)), weights.to(statistics.device))
