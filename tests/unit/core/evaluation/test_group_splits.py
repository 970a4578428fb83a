"""TODO"""

import numpy as np

from spooflens.core.evaluation.group_splits import split_groups


def test_split_groups_is_stratified_and_seeded():
    sizes = np.random.default_rng(0).integers(0, 30, (60, 2))
    parts = split_groups(sizes, [0.6, 0.2, 0.2], 1)
    fractions = np.array([sizes[parts == part].sum(axis=0) / sizes.sum(axis=0) for part in range(3)])
    assert np.abs(fractions - [[0.6], [0.2], [0.2]]).max() <= 0.05
    assert (split_groups(sizes, [0.6, 0.2, 0.2], 1) == parts).all() and (
        split_groups(sizes, [0.6, 0.2, 0.2], 2) != parts
    ).any()
    assert sorted(split_groups(np.array([[90, 90], [1, 0], [0, 1]]), [0.6, 0.2, 0.2], 0)) == [0, 1, 2]
