"""The selection of held-out faces and folds."""

import numpy as np
import pandas as pd
import pytest

from spooflens.core.evaluation.holdout import NO_FOLD, assign_folds, select_holdout


def build_faces(**columns):
    labels = ["live", "spoof"] * 6
    return pd.DataFrame({"label": labels, "domain": "a", "subject": None, "scene": range(12), "split": None} | columns)


@pytest.mark.parametrize(
    ("columns", "name", "group_column"),
    [
        ({"domain": list("aaaabbbbcccc")}, "domains", "domain"),
        ({"domain": list("aaaaaaaaaabb"), "subject": list("ppppqqqqrrrr")}, "subjects", "subject"),
        ({"domain": list("abababababab"), "scene": [0, 1, 0, 1, 2, 3] * 2}, "clips", "scene"),
    ],
)
def test_folds_use_coarsest_feasible_grouping(columns, name, group_column):
    grouping, fold = assign_folds(table := build_faces(**columns), seed=0)
    assert grouping == name and NO_FOLD not in fold and len(set(fold)) > 1
    assert table.assign(fold=fold).groupby(group_column)["fold"].nunique().max() == 1


def test_folds_use_dev_split_and_need_two_groups_per_class():
    name, fold = assign_folds(build_faces(split=["dev"] * 2 + ["train"] * 10), 0)
    assert (name, fold.tolist()) == ("dev split", [0] * 2 + [NO_FOLD] * 10)
    assert assign_folds(build_faces(scene=[0, 1, 0, 2, 0, 3] * 2), 0)[0] is None


def test_holdout_prefers_dev_split_then_coarsest_grouping():
    rows = [(domain, subject, label) for domain in "abc" for subject in "1234" for label in ("live", "spoof")]
    faces = pd.DataFrame(rows, columns=["domain", "subject", "label"]).assign(video=None, split=None)
    with_dev = faces.assign(split=np.where(faces["subject"] == "4", "dev", "train"))
    name, held_out_mask = select_holdout(with_dev, 0)
    assert name == "dev split" and set(faces["subject"][held_out_mask]) == {"4"}
    name, held_out_mask = select_holdout(faces, 0)
    assert name == "domains" and not set(faces["domain"][held_out_mask]) & set(faces["domain"][~held_out_mask])
    name, held_out_mask = select_holdout(faces, 0, "subjects")
    assert (name, held_out_mask.sum(), faces["domain"][~held_out_mask].nunique()) == ("subjects", 6, 3)
    assert select_holdout(faces, 0, "clips")[0] is select_holdout(with_dev, 0, "none")[0] is None


def build_grouped_faces(sizes):
    """`sizes[domain][subject]` is a subject's number of faces, of which half are live."""
    rows = [
        (str(domain), str(subject), ("live", "spoof")[face % 2])
        for domain, subjects in enumerate(sizes)
        for subject, size in enumerate(subjects)
        for face in range(size)
    ]
    return pd.DataFrame(rows, columns=["domain", "subject", "label"]).assign(video=None, split=None)


@pytest.mark.parametrize(
    ("sizes", "grouping", "count"),
    [
        ([[80], [18]], "domains", 18),
        ([[60, 10, 10, 10, 10]], "subjects", 20),
        ([[10] * 5, [10] * 5], "subjects", 20),
        ([[20, 38, 40], [2]], "subjects", 20),
        ([[12, 12]], "subjects", 12),
    ],
)
def test_holdout_fraction_is_near_one_fifth_with_uneven_groups(sizes, grouping, count):
    for seed in range(5):
        name, held_out_mask = select_holdout(build_grouped_faces(sizes), seed)
        assert (name, held_out_mask.sum()) == (grouping, count)
