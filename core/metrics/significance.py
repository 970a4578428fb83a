"""Significance tests for the difference between two models' errors on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from spooflens.core.metrics.rate_estimates import Groups, encode_groups, encode_scenes
from spooflens.core.metrics.thresholds import Names
from spooflens.core.utils.labels import LIVE, SPOOF

SIGNIFICANCE_LEVEL = 0.05
MIN_SUBJECTS = 6  # with five, even a model that wins on every one has p = 1/16
MAX_EXACT_GROUPS = 14
MAX_MONTE_CARLO_GROUPS = 1000
MONTE_CARLO_DRAWS = 2**14


@dataclass(frozen=True)
class PairedTest:
    """The result of a paired test between two models on the same samples."""

    difference: float
    """The first model's HTER minus the second's. With only one class, its error rate replaces HTER."""
    only_first: int
    only_second: int
    """`only_first` and `only_second` count the samples that only that model misclassifies."""
    p_value: float
    unit: str
    """The independent unit of the test: "subject" or "scene"."""
    unit_count: int
    """The number of independent units. Below `MIN_SUBJECTS`, no difference is significant."""

    @property
    def significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL


def run_paired_test(
    first_wrong: ArrayLike,
    second_wrong: ArrayLike,
    labels: Names,
    *,
    scenes: Groups | None = None,
    subjects: Groups | None = None,
) -> PairedTest:
    """Run a two-sided permutation test that swaps the models per group. For independent samples it is McNemar's test.

    Args:
        first_wrong: Whether the first model misclassifies each sample.
        second_wrong: The same for the second model.
        labels: "live" or "spoof" for each sample. Both classes get equal weight.
        scenes: The duplicate group of each sample, which is the unit for samples without a subject.
        subjects: The subject of each sample.
    """
    label_array = np.array(list(labels), object)
    error_differences = np.asarray(first_wrong, int) - np.asarray(second_wrong, int)
    class_masks = [rows for label in (LIVE, SPOOF) if (rows := label_array == label).any()]
    weights = sum((rows / rows.sum() / len(class_masks) for rows in class_masks), np.zeros(label_array.size))
    groups, subject_codes = encode_scenes(scenes, label_array.size), encode_groups(subjects, label_array.size)
    if by_subject := (subject_codes[weights > 0] >= 0).any():
        groups = np.where(subject_codes < 0, -1 - groups, subject_codes)
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], error_differences * weights)
    only_first, only_second = (int(((error_differences == side) & (weights > 0)).sum()) for side in (1, -1))
    p_value = _compute_sign_flip_p_value(sums[np.abs(sums) > 1e-12].astype(float))
    unit, unit_count = "subject" if by_subject else "scene", np.unique(groups[weights > 0]).size
    return PairedTest(float(sums.sum()), only_first, only_second, p_value, unit, unit_count)


def _compute_sign_flip_p_value(sums: NDArray[np.floating]) -> float:
    """Return the probability that random signs give a total as extreme. It does not depend on sample order."""
    observed, magnitudes = abs(sums.sum()) - 1e-12, np.sort(np.abs(sums))
    if magnitudes.size <= MAX_EXACT_GROUPS:
        flips = np.arange(2**magnitudes.size)[:, None] >> np.arange(magnitudes.size) & 1
        return float(np.mean(np.abs(magnitudes.sum() - 2 * flips @ magnitudes) >= observed))
    if magnitudes.size > MAX_MONTE_CARLO_GROUPS:
        return min(float(2 * ndtr(-observed / np.linalg.norm(magnitudes))), 1)
    values, repeats = np.unique(magnitudes, return_counts=True)
    flipped = np.random.default_rng(0).binomial(repeats, 0.5, (MONTE_CARLO_DRAWS, repeats.size))
    return float((np.sum(np.abs(magnitudes.sum() - 2 * flipped @ values) >= observed) + 1) / (MONTE_CARLO_DRAWS + 1))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return Holm-adjusted `p_values` in their original order, which controls the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(np.asarray(p_values, float)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)[np.argsort(order)].tolist()
