"""95% confidence intervals of rates, for samples that may be clustered."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

GroupCodes = NDArray[np.integer]
"""An integer per sample, equal within a group."""

TAIL_PROBABILITY = 0.025
Z_SCORE = float(ndtri(1 - TAIL_PROBABILITY))
ASSUMED_CORRELATION = 0.3  # prior correlation of errors within a subject, which decays as errors are observed
AUC_STEPS = 10**6


@dataclass(frozen=True)
class Estimate:
    """A rate with its counts and the bounds of its 95% confidence interval. Its fields are stored as JSON."""

    value: float
    low: float
    high: float
    count: int | None = None
    total: int | None = None
    """`value` is `count / total`. Both are None for a mean of rates or an AUC."""
    independent: float | None = None
    """The effective sample size of `total`."""
    subjects: int | None = None
    """The number of named subjects, if clustering by subject reduced the effective sample size."""
    adjusted: bool = False
    """Whether the interval also covers the selection of the worst attack type or of a threshold."""

    def adjust_interval(self, low: float, high: float) -> "Estimate":
        """Return a copy with these bounds, marked as `adjusted` if they differ."""
        return replace(self, low=low, high=high, adjusted=(low, high) != (self.low, self.high))


def estimate_proportion(
    count: int, total: int, independent: float | None = None, subjects: int | None = None
) -> Estimate:
    """Return `count / total` with its Clopper-Pearson interval at the size `independent` (Korn and Graubard)."""
    value, size = count / total, total if independent is None else independent
    return Estimate(value, *compute_binomial_bounds(value, size), count, total, size, subjects)


def compute_binomial_bounds(value: float, size: float, tail: float = TAIL_PROBABILITY) -> tuple[float, float]:
    """Return the Clopper-Pearson bounds of the proportion `value` among `size` samples, with `tail` on each side."""
    successes, failures = value * size, (1 - value) * size
    low = betaincinv(successes, failures + 1, tail) if successes else 0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures else 1
    return float(low), float(high)


def estimate_mean(first: Estimate, second: Estimate) -> Estimate:
    """Estimate the mean of two rates with Zou and Donner's MOVER, which adds the interval half-widths in quadrature.

    If subjects repeat in both rates, the half-widths add linearly, since one subject may be difficult in both classes.
    """
    value = (first.value + second.value) / 2
    if first.subjects and second.subjects:
        return Estimate(value, (first.low + second.low) / 2, (first.high + second.high) / 2)
    pooled = compute_binomial_bounds(
        value, 4 / sum(1 / (estimate.independent or 1) for estimate in (first, second))
    )  # for low counts
    below = math.hypot(first.value - first.low, second.value - second.low) / 2
    above = math.hypot(first.high - first.value, second.high - second.value) / 2
    return Estimate(value, max(min(value - below, pooled[0]), 0), min(value + above, 1))


def estimate_maximum(proportions: Sequence[Estimate]) -> Estimate:
    """Estimate the maximum of several rates.

    The upper bound is the highest of all, since any rate may be the true maximum. The lower bound is
    Bonferroni-corrected.
    """
    low = max(
        compute_binomial_bounds(estimate.value, estimate.independent or 1, TAIL_PROBABILITY / len(proportions))[0]
        for estimate in proportions
    )
    return max(proportions, key=lambda estimate: (estimate.value, estimate.high)).adjust_interval(
        low, max(estimate.high for estimate in proportions)
    )


def estimate_auc_interval(auc: float, live_size: float, spoof_size: float) -> Estimate:
    """Return Newcombe's score interval for the effective class sizes. Unlike a bootstrap, it has a width at an AUC of
    1.
    """

    def is_within(step: int) -> bool:
        candidate = step / AUC_STEPS
        variance_factor = 1 + ((live_size + spoof_size) / 2 - 1) * (
            (1 - candidate) / (2 - candidate) + candidate / (1 + candidate)
        )
        return (auc - candidate) ** 2 <= Z_SCORE**2 * candidate * (1 - candidate) * variance_factor / (
            live_size * spoof_size
        )

    middle = round(auc * AUC_STEPS)
    low = bisect_left(range(middle), True, key=is_within)
    high = AUC_STEPS - bisect_left(range(AUC_STEPS, middle, -1), True, key=is_within)
    return Estimate(auc, min(low / AUC_STEPS, auc), max(high / AUC_STEPS, auc))


class SampleClusters:
    """The dependence structure of a set of samples.

    A scene (a video or a set of near-duplicates) counts as one sample. The weight of a subject depends on how strongly
    errors cluster by subject.
    """

    def __init__(self, scenes: GroupCodes, subjects: GroupCodes) -> None:
        """Take the scene and subject code of each sample. A negative subject code means unknown."""
        self._effective_scene_count = _compute_kish_size(np.unique(scenes, return_counts=True)[1])
        _, self._cluster_indices, self._cluster_sizes = np.unique(
            np.where(subjects < 0, -1 - scenes, subjects), return_inverse=True, return_counts=True
        )
        subjects_repeat = _compute_kish_size(self._cluster_sizes) < self._effective_scene_count
        self.subject_count = np.unique(subjects[subjects >= 0]).size if subjects_repeat else None
        """The number of named subjects, or None if they do not reduce the effective sample size."""

    def estimate_rate(self, flags: NDArray[np.bool_]) -> Estimate:
        """Return the fraction of true `flags`, with its interval at the effective sample size."""
        return estimate_proportion(int(flags.sum()), flags.size, self.compute_effective_size(flags), self.subject_count)

    def compute_effective_size(self, outcomes: NDArray[np.bool_ | np.floating]) -> float:
        """Return the effective sample size for the mean of `outcomes`, which lie in [0, 1]."""
        if not self.subject_count:
            return self._effective_scene_count
        cluster_count, effective_subject_count = len(self._cluster_sizes), _compute_kish_size(self._cluster_sizes)
        sums, mean, variance = np.bincount(self._cluster_indices, outcomes), outcomes.mean(), outcomes.var()
        minority_cluster_count = min(np.count_nonzero(sums), np.count_nonzero(self._cluster_sizes - sums))
        correlation = ASSUMED_CORRELATION / (1 + minority_cluster_count)
        assumed_variance = (1 - correlation) / self._effective_scene_count + correlation / effective_subject_count
        if (
            cluster_count == 1
        ):  # the variance between subjects cannot be estimated, so mixed outcomes count as one sample
            return 1.0 if variance else 1 / float(assumed_variance)
        between_variance = (
            np.square(sums - mean * self._cluster_sizes).sum() / outcomes.size**2 * cluster_count / (cluster_count - 1)
        )
        observed_variance = (
            between_variance
            / variance
            * (stdtrit(max(effective_subject_count - 1, 1), 1 - TAIL_PROBABILITY) / Z_SCORE) ** 2
            if variance
            else 0
        )
        return max(1 / float(max(assumed_variance, observed_variance)), effective_subject_count)


def _compute_kish_size(sizes: GroupCodes) -> float:
    """Return Kish's effective number of groups, in which a few large groups outweigh many small ones."""
    return float(sizes.sum() ** 2 / np.square(sizes).sum())
