"""Grad-CAM (Selvaraju et al. 2017) for the live and spoof classes."""

from typing import NamedTuple

import torch
from torch import Tensor

from spooflens.core.models.base import Head, HeadOutput, compute_live_logit


class ClassMaps(NamedTuple):
    """Non-negative attribution maps for both classes, on a common scale."""

    live: Tensor  # [B, H, W]
    spoof: Tensor


def compute_grad_cam(activation: Tensor, scores: Tensor) -> Tensor:
    """Return pre-ReLU Grad-CAM [B, H, W]: `activation` [B, C, H, W] weighted by the mean gradient of `scores`."""
    (gradient,) = torch.autograd.grad(scores.sum(), activation, retain_graph=True)
    return (gradient.mean(dim=(2, 3), keepdim=True) * activation.detach()).sum(dim=1)


def compute_signed_grad_cam(activation: Tensor, logits: Tensor) -> Tensor:
    """Return the Grad-CAM of `logits` [B], with each map shifted by a constant to sum to its logit."""
    return shift_to_sum(compute_grad_cam(activation, logits), logits.detach())


def shift_to_sum(maps: Tensor, totals: Tensor) -> Tensor:
    """Add a constant to each of `maps` [B, H, W] so that it sums to its entry of `totals`."""
    return maps + ((totals - maps.sum(dim=(1, 2))) / maps[0].numel())[:, None, None]


def split_by_sign(attribution: Tensor) -> ClassMaps:
    """Return the positive part of `attribution` as the live map, and its negated negative part as the spoof map."""
    return ClassMaps(attribution.relu(), (-attribution).relu())


def compute_class_maps(head: Head, head_output: HeadOutput, threshold_logit: float) -> ClassMaps:
    """Return the live and spoof maps for `head_output`, which must have been computed with gradients enabled.

    After a ReLU these are the plain Grad-CAM of each class logit. A transformer's tokens are signed and normalized, so
    its map localizes the attribution but does not determine the sign of the total. That map is shifted by a constant to
    sum to `logit - threshold_logit`, and then split by sign.
    """
    if head.signed_activation:
        return split_by_sign(
            compute_signed_grad_cam(head_output.activation, compute_live_logit(head_output.logits) - threshold_logit)
        )
    spoof, live = (compute_grad_cam(head_output.activation, logit).relu() for logit in head_output.logits.unbind(dim=1))
    return ClassMaps(live, spoof)
