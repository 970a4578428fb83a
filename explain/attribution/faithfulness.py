"""Deletion and insertion curves (Petsiuk et al. 2018), which measure how faithful a map is to the model."""

import zlib
from functools import cached_property
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from spooflens.core.inference.torch_backend import to_probabilities
from spooflens.core.utils.labels import LIVE, SPOOF, Label
from spooflens.explain.attribution.probe import AttributionProbe
from spooflens.explain.attribution.registry import Attribution, Heatmap

PATCH_FRACTIONS = (0, 0.125, 0.25, 0.5, 0.75, 1)
RANDOM_MAP_COUNT = 3

Direction = Literal["deletion", "insertion"]
DIRECTIONS: tuple[Direction, Direction] = ("deletion", "insertion")
Curve = NDArray[np.float64]
"""The probability of the unmodified crop's verdict at each of `PATCH_FRACTIONS`, with the threshold rescaled to 0.5."""


def compute_curve_area(curve: Curve) -> float:
    """Return the area under `curve`. A faithful map has a small area for deletion, and a large one for insertion."""
    return float(np.trapezoid(curve, PATCH_FRACTIONS))


class FaithfulnessEvaluator:
    """Computes the curves of one face, on the network's patch grid.

    Deletion replaces patches with the baseline, and insertion restores them to it, in descending order of support for
    the verdict.
    """

    def __init__(self, probe: AttributionProbe) -> None:
        self._probe = probe
        self._original_logit, self._baseline_logit = probe.compute_logits([probe.crop, probe.baseline]).split(1)
        self.verdict: Label = LIVE if self._original_logit >= 0 else SPOOF

    def compute_map_curve(self, explanation: Attribution, direction: Direction) -> Curve:
        """Return the curve for the patch order that the given maps imply."""
        return self._compute_curve(explanation.compute_support(self.verdict), direction)

    def compute_random_curve(self, direction: Direction) -> Curve:
        """Return the mean curve of `RANDOM_MAP_COUNT` random maps, which are seeded by the crop."""
        return np.mean([self._compute_curve(support, direction) for support in self._random_maps], axis=0)

    @cached_property
    def _random_maps(self) -> NDArray[np.float32]:
        rng = np.random.default_rng(zlib.crc32(self._probe.crop.tobytes()))
        return rng.random((RANDOM_MAP_COUNT, self._probe.grid_size, self._probe.grid_size), np.float32)

    def _compute_curve(self, support: Heatmap, direction: Direction) -> Curve:
        probe, ranks = self._probe, self._rank_pixels(support)
        start, end = (probe.crop, probe.baseline) if direction == "deletion" else (probe.baseline, probe.crop)
        first, last = (
            (self._original_logit, self._baseline_logit)
            if direction == "deletion"
            else (self._baseline_logit, self._original_logit)
        )
        intermediate = probe.compute_logits(
            [np.where(ranks < round(fraction * probe.grid_size**2), end, start) for fraction in PATCH_FRACTIONS[1:-1]]
        )
        logits = torch.cat([first, intermediate, last])
        return np.array(to_probabilities(logits if self.verdict == LIVE else -logits))

    def _rank_pixels(self, support: Heatmap) -> NDArray[np.float32]:
        """Return, for each pixel, the rank of its patch in descending order of `support`."""
        patches = F.adaptive_avg_pool2d(torch.from_numpy(support)[None, None], self._probe.grid_size)
        ranks = patches.flatten().argsort(descending=True, stable=True).argsort().view_as(patches).float()
        return F.interpolate(ranks, self._probe.crop.shape[:2], mode="nearest-exact")[0, 0, :, :, None].numpy()
