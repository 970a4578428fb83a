import math

import pandas as pd
import pytest

from spooflens.core.evaluation.slices import compute_breakdown, find_worst_errors


@pytest.fixture
def files():
    rows = [
        ("a", None, 0.9),
        ("b", "live", 0.5),
        ("c", "live", 0.9),
        ("c", "spoof", math.nan),
        ("d", "spoof", 0.5),
        ("d", "spoof", 0.8),
        ("d", "live", 0.2),
        ("d", "spoof", 0.8),
        ("d", "live", 0.7),
    ]
    table = pd.DataFrame(rows, columns=["subject", "label", "p_live"])
    return table.assign(dataset="door", attack=None, scene=table.index)


def test_breakdown_is_sorted_by_error_fraction_then_size(files):
    slices = compute_breakdown(files, "subject", 0.5, limit=9).slices
    assert list(slices) == ["d", "c", "b", "a"]
    assert (slices["d"]["far"].value, slices["d"]["bpcer"].value, slices["c"]["apnrr"].value) == (1, 0.5, 1)


def test_breakdown_counts_slices_beyond_limit(files):
    breakdown = compute_breakdown(files, "subject", 0.5, limit=1)
    assert (list(breakdown.slices), breakdown.slice_count) == (["d"], 4)


def test_worst_errors_are_sorted_by_confidence(files):
    assert find_worst_errors(files, "spoof", 0.5, limit=9).index.tolist() == [5, 7, 4]
    assert find_worst_errors(files, "live", 0.8, limit=2).index.tolist() == [6, 1]
