"""Group-wise holdout sets and cross-validation folds, for selecting a threshold or validating a fit."""

import warnings

import numpy as np
import pandas as pd

from spooflens.core.evaluation.group_splits import split_groups

HOLDOUT_FRACTION = 0.2
HOLDOUT_TOLERANCE = 0.01
GROUPING_TOLERANCE = 0.15  # a coarser grouping wins within this deviation, as one domain of three does
MAX_HOLDOUT_FRACTION = 0.5
FOLD_COUNT = 5
NO_FOLD = -1
MAX_FOLD_FRACTION = 0.7  # with a larger fold, the remaining samples do not represent the full fit
DEV_SPLIT = "dev split"
GROUPINGS = {"domains": ["domain"], "subjects": ["domain", "subject"], "clips": ["domain", "video"]}


def select_holdout(
    samples: pd.DataFrame, seed: int, coarsest_grouping: str = "domains"
) -> tuple[str | None, np.ndarray]:
    """Select the dev split, or else complete groups with about `HOLDOUT_FRACTION` of the samples.

    Single images are never split at random: near-duplicates on both sides would underestimate the error.

    Args:
        samples: One row per face, with the columns `label`, `split` and those in `GROUPINGS`.
        seed: Seeds the selection of groups.
        coarsest_grouping: The first key of `GROUPINGS` to try. Any other value disables the holdout.

    Returns:
        The name of the grouping (None without a holdout), and a mask of the held-out rows.
    """
    no_holdout = None, np.zeros(len(samples), dtype=bool)
    if coarsest_grouping not in GROUPINGS:
        return no_holdout
    if _has_both_classes_on_each_side(samples, dev := samples["split"].isin(["dev"]).to_numpy()):
        return DEV_SPLIT, dev
    candidates = []
    for name in list(GROUPINGS)[list(GROUPINGS).index(coarsest_grouping) :]:
        is_held_out = _select_holdout_groups(samples, GROUPINGS[name], seed)
        if _has_both_classes_on_each_side(samples, is_held_out) and is_held_out.mean() <= MAX_HOLDOUT_FRACTION:
            if abs(is_held_out.mean() - HOLDOUT_FRACTION) <= GROUPING_TOLERANCE:
                return name, is_held_out
            candidates.append((name, is_held_out))
    return min(candidates, key=lambda candidate: abs(candidate[1].mean() - HOLDOUT_FRACTION), default=no_holdout)


def assign_folds(samples: pd.DataFrame, seed: int, coarsest_grouping: str = "domains") -> tuple[str | None, np.ndarray]:
    """Assign samples to cross-validation folds by group. A dev split is the only fold if there is one.

    In the "clips" grouping, each set of near-duplicate images is one group, and so is each remaining image.

    Args:
        samples: One row per face, with the columns `label`, `split`, `scene` and those in `GROUPINGS`.
        seed: Seeds the assignment.
        coarsest_grouping: The first key of `GROUPINGS` to try. Any other value disables cross-validation.

    Returns:
        The name of the grouping (None without folds), and each row's fold index or `NO_FOLD`.
    """
    no_holdout = None, np.full(len(samples), NO_FOLD)
    if coarsest_grouping not in GROUPINGS:
        return no_holdout
    if _has_both_classes_on_each_side(samples, dev := samples["split"].isin(["dev"]).to_numpy()):
        return DEV_SPLIT, np.where(dev, 0, NO_FOLD)
    for name in list(GROUPINGS)[list(GROUPINGS).index(coarsest_grouping) :]:
        group_numbers = samples.groupby("scene" if name == "clips" else GROUPINGS[name][-1]).ngroup()
        groups = np.unique(group_numbers, return_inverse=True)[1]  # rows without a group form one group
        fold_count = min(FOLD_COUNT, groups.max() + 1, samples["label"].value_counts().max())
        if fold_count < 2:
            continue
        fold_indices = _assign_stratified_folds(samples["label"], groups, fold_count, seed)
        is_balanced = name == "clips" or np.bincount(fold_indices).max() <= MAX_FOLD_FRACTION * len(fold_indices)
        if is_balanced and all(
            samples["label"][fold_indices != fold_index].nunique() == 2 for fold_index in range(fold_count)
        ):
            return name, fold_indices
    return no_holdout


def _has_both_classes_on_each_side(samples: pd.DataFrame, is_held_out: np.ndarray) -> bool:
    return samples["label"][is_held_out].nunique() == samples["label"][~is_held_out].nunique() == 2


def _assign_stratified_folds(labels: pd.Series, groups: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    from sklearn.model_selection import StratifiedGroupKFold  # takes a second, which `train` need not wait for

    fold_indices, rng = np.empty(len(labels), int), np.random.RandomState(np.random.MT19937(seed))
    splitter = StratifiedGroupKFold(fold_count, shuffle=True, random_state=rng)
    # A class with fewer samples than folds is fine: only the samples outside each fold need both classes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for fold_index, (_, rows) in enumerate(splitter.split(groups, labels.to_numpy(str), groups)):
            fold_indices[rows] = fold_index
    return fold_indices


def _select_holdout_groups(samples: pd.DataFrame, columns: list[str], seed: int) -> np.ndarray:
    """Return the row mask of the held-out groups. A row without a group is never held out."""
    groups = samples.groupby(columns, sort=True).ngroup()
    class_counts = pd.crosstab(groups, samples["label"])
    if class_counts.empty:
        return np.zeros(len(samples), dtype=bool)
    # The rows without a group are training data too, so the groups must supply a larger fraction.
    fraction = min(HOLDOUT_FRACTION / groups.notna().mean(), MAX_HOLDOUT_FRACTION)
    is_held_out = split_groups(class_counts.to_numpy(), [1 - fraction, fraction], seed, HOLDOUT_TOLERANCE) == 1
    return groups.isin(class_counts.index[is_held_out]).to_numpy()
