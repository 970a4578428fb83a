"""TODO"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spooflens.core.metrics.thresholds import compute_apcer_threshold, compute_bpcer_threshold, eer_threshold
from tests.helpers.metrics import any_scores, compute_rates, seeded, tied_scores


def test_eer_threshold_is_logit_midpoint_for_separable_scores():
    assert eer_threshold(live=[0.99, 0.999], spoof=[0.1, 0.5]) == pytest.approx(99**0.5 / (1 + 99**0.5))
    assert eer_threshold(live=[1.0], spoof=[0.0]) == pytest.approx(0.5)
    assert eer_threshold(live=[6.0], spoof=[-2.0]) == 2


@seeded
@given(any_scores, any_scores, st.sampled_from([0, 0.1, 0.29, 0.5, 1]))
def test_apcer_threshold_minimizes_bpcer_within_limit(live, spoof, bound):
    types = ["ab"[index % 2] for index in range(len(spoof))]
    result = compute_rates(
        live, spoof, compute_apcer_threshold(live=live, spoof=spoof, max_apcer=bound, attacks=types), types
    )
    others = [compute_rates(live, spoof, cut, types) for cut in {*live, np.inf}]
    assert result.apcer <= bound
    assert result.bpcer == min(other.bpcer for other in others if other.apcer <= bound)


@given(tied_scores, tied_scores, st.sampled_from([0, 0.1, 0.29, 0.5]))
def test_bpcer_threshold_minimizes_far_within_limit(live, spoof, bound):
    def compute_errors(threshold):
        return np.mean(np.array(live) < threshold), np.mean(np.array(spoof) >= threshold)

    bpcer, far = compute_errors(compute_bpcer_threshold(live=live, spoof=spoof, max_bpcer=bound))
    assert bpcer <= bound and far == min(
        compute_errors(threshold)[1] for threshold in live if compute_errors(threshold)[0] <= bound
    )
