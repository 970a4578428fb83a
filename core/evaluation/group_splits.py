"""Stratified assignment of groups of samples to splits of given sizes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 0.05
MAX_DRAWS = 200
MAX_GROUP_ASSIGNMENTS = 20_000  # summed over all draws; with many groups, the first draw is close enough


def split_groups(
    class_counts: NDArray[np.integer], fractions: Sequence[float], seed: int, tolerance: float = TOLERANCE
) -> NDArray[np.intp]:
    """Assign each group to a split, so that each split gets about its fraction of every class.

    Runs a greedy assignment in several random orders, and keeps the one closest to `fractions`. scikit-learn has no
    equivalent: `GroupShuffleSplit` ignores classes and group sizes, and `StratifiedGroupKFold` makes only equal folds.

    Args:
        class_counts: Sample counts, of shape [groups, classes].
        fractions: The target fraction of each split.
        seed: Seeds the random orders.
        tolerance: The search stops at the first order whose largest deviation from `fractions` is within this.

    Returns:
        The split index of each group.
    """
    weights, targets = (
        class_counts[:, class_counts.any(axis=0)] / class_counts.sum(axis=0)[class_counts.any(axis=0)],
        np.array(fractions)[:, None],
    )
    rng, draws = np.random.default_rng(seed), []
    for _ in range(min(MAX_DRAWS, MAX_GROUP_ASSIGNMENTS // len(class_counts) + 1)):
        assignments, assigned = np.zeros(len(class_counts), np.intp), np.zeros((len(targets), weights.shape[1]))
        for group in rng.permutation(len(class_counts)):
            fill_ratios = (assigned / targets) @ weights[group]
            assignments[group] = np.lexsort((-targets[:, 0], assigned.any(axis=1), fill_ratios))[0]
            assigned[assignments[group]] += weights[group]
        # A missing class costs more than any deviation, and an empty split more than any missing class.
        deviation = (
            np.abs(assigned - targets).max() + (assigned == 0).sum() + assigned.size * (~assigned.any(axis=1)).sum()
        )
        draws.append((deviation, assignments))
        if deviation <= tolerance:
            break
    return min(draws, key=lambda draw: draw[0])[1]
