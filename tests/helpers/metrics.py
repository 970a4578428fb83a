"""Hypothesis strategies and shortcuts for the tests of core.metrics."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from spooflens.core.metrics import estimates
from spooflens.core.metrics.error_rates import rates

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
tied_scores = st.lists(st.integers(0, 12).map(lambda step: step / 12), min_size=1, max_size=25)
any_scores = tied_scores | st.lists(st.floats(-1e6, 1e6) | st.floats(0, 1), min_size=1, max_size=25)


def compute_rates(live, spoof, threshold=0.5, types=None):
    labels = ["live"] * len(live) + ["spoof"] * len(spoof)
    return rates(np.array(live + spoof), labels, threshold, types and [None] * len(live) + types)


def estimate_attacks(accepted, total, **groups):
    return estimates([0.9] * accepted + [0.1] * (total - accepted), ["spoof"] * total, 0.5, **groups)
