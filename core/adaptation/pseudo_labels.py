"""Activation-based pseudo-labels (3A-TTA, eq. 2). Class 1 is live."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from spooflens.core.models.grad_cam import ClassMaps

# The authors upsample each class map 32 times and downsample it again, which blurs this fraction into each neighbor.
# Cosine similarity is scale-invariant, so the blur determines whether an otherwise zero row contributes.
RESIZE_BLUR_WEIGHT = 1 / 128


class Similarities(NamedTuple):
    """The similarity of each face's feature map to its live and to its spoof class activation map."""

    live: Tensor  # [B]
    spoof: Tensor

    @property
    def margin(self) -> Tensor:
        return self.live - self.spoof

    @property
    def labels(self) -> Tensor:
        return (self.margin >= 0).long()


def _normalize_min_max(maps: Tensor) -> Tensor:
    low, high = maps.amin(dim=(1, 2), keepdim=True), maps.amax(dim=(1, 2), keepdim=True)
    return (maps - low) / (high - low + 1e-8)


def _apply_resize_blur(maps: Tensor) -> Tensor:
    kernel = maps.new_tensor([RESIZE_BLUR_WEIGHT, 1 - 2 * RESIZE_BLUR_WEIGHT, RESIZE_BLUR_WEIGHT])
    return F.conv2d(F.pad(maps[:, None], (1, 1, 1, 1), "replicate"), kernel.outer(kernel)[None, None])[:, 0]


def compute_similarity(feature_map: Tensor, class_map: Tensor, by_rows: bool) -> Tensor:
    """Return the cosine similarity [B] of two batches of maps [B, H, W].

    Args:
        feature_map: The liveness feature maps.
        class_map: The activation maps of one class.
        by_rows: If true, average the row-wise cosines of min-max normalized maps, as the authors' code does. If false,
            take one cosine of the unnormalized maps, as eq. 2 is printed.
    """
    if not by_rows:
        return F.cosine_similarity(feature_map.flatten(1), class_map.flatten(1), dim=1)
    class_map = _normalize_min_max(_apply_resize_blur(_normalize_min_max(class_map)))
    return F.cosine_similarity(_normalize_min_max(feature_map), class_map, dim=2).mean(dim=1)


def compute_activation_similarities(feature_map: Tensor, maps: ClassMaps, by_rows: bool) -> Similarities:
    """Return the similarity of `feature_map` to the live and to the spoof map. See `compute_similarity`."""
    return Similarities(
        compute_similarity(feature_map, maps.live, by_rows), compute_similarity(feature_map, maps.spoof, by_rows)
    )


class ClassPrototypes:
    """Running class means of the normalized features, for ablation M2."""

    def __init__(self) -> None:
        self._sums: Tensor | int = 0

    def assign_labels(self, features: Tensor, verdicts: Tensor) -> Tensor:
        """Update the prototypes with `verdicts`, and return the class of the prototype nearest to each feature."""
        features = F.normalize(features.detach(), dim=1)
        self._sums = sums = self._sums + F.one_hot(verdicts, 2).T.float() @ features
        if not sums.any(dim=1).all():  # a class has not been seen yet
            return verdicts
        return (features @ F.normalize(sums, dim=1).T).argmax(dim=1)


class BankAdmission(NamedTuple):
    """For each face of a batch, whether it enters the memory bank, and why."""

    admitted: Tensor  # [B], bool
    reasons: list[str]
    confidence: Tensor  # the scores that were compared with alpha
