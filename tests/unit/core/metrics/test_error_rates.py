from dataclasses import asdict
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spooflens.core.metrics.error_rates import ErrorRates, rates
from spooflens.core.metrics.thresholds import compute_apcer_threshold, eer_threshold
from tests.helpers.metrics import any_scores, compute_rates, seeded, tied_scores

LIVE = [0.95, 0.90, 0.80, 0.70, 0.50, 0.30]
SPOOF = [0.55, 0.20, 0.10, 0.05, 0.60, 0.40, 0.35, 0.15, 0.85, 0.50]
TYPES = ["print"] * 4 + ["replay"] * 4 + ["mask"] * 2


@pytest.mark.parametrize(
    ("threshold", "far", "bpcer", "hter", "by_attack", "acer"),
    [
        (eer_threshold(live=[0.9, 0.65, 0.36], spoof=[0.2, 0.1, 0.4]), 1 / 2, 1 / 6, 1 / 3, (1 / 4, 1 / 2, 1), 7 / 12),
        (0.5, 2 / 5, 1 / 6, 17 / 60, (1 / 4, 1 / 4, 1), 7 / 12),
        (eer_threshold(live=LIVE, spoof=SPOOF), 3 / 10, 1 / 3, 19 / 60, (1 / 4, 1 / 4, 1 / 2), 5 / 12),
        (0.7, 1 / 10, 1 / 3, 13 / 60, (0, 0, 1 / 2), 5 / 12),
    ],
)
def test_worked_example_at_each_threshold(threshold, far, bpcer, hter, by_attack, acer):
    result = compute_rates(LIVE, SPOOF, threshold, TYPES)
    assert (result.far, result.bpcer, result.hter, result.acer) == pytest.approx((far, bpcer, hter, acer))
    assert result.apcer_by_attack == dict(zip(("print", "replay", "mask"), by_attack, strict=True))
    assert result.apcer == max(by_attack)


def test_worked_example_without_a_threshold():
    result = compute_rates(LIVE, SPOOF, 0.99, TYPES)
    assert result.auc == pytest.approx(97 / 120)
    assert result.eer == result.hter_test_threshold == pytest.approx(19 / 60)
    assert result.hter_at_half == pytest.approx(17 / 60)
    assert result.tpr_at_fpr_1 == pytest.approx(1 / 3)
    assert result.bpcer_at_apcer_1 == result.bpcer_at_apcer_5 == result.bpcer_at_apcer_10 == pytest.approx(2 / 3)
    assert compute_rates(LIVE, SPOOF).bpcer_at_apcer_10 == pytest.approx(1 / 3)
    half = compute_apcer_threshold(live=LIVE, spoof=SPOOF, max_apcer=0.5, attacks=TYPES)
    assert compute_rates(LIVE, SPOOF, half, TYPES).bpcer == pytest.approx(1 / 3)


def test_unscored_live_samples_are_rejected_and_unscored_attacks_are_not_accepted():
    result = rates([0.9, np.nan, 0.1, 0.2, 0.3, np.nan, 0.9], ["live"] * 2 + ["spoof"] * 4 + [None], 0.5)
    assert (result.hter, result.auc, result.hter_all) == (0, 1, result.bpnrr / 2)
    assert rates([np.nan, np.nan], ["live", "spoof"], 0.5) == ErrorRates(
        hter_all=0.5, bpcer_all=1, bpnrr=1, apnrr=1, apnrr_by_attack={"unknown": 1}
    )


def test_rates_that_need_a_missing_class_are_none():
    assert compute_rates([0.9, 0.1], []) == ErrorRates(bpcer=0.5, bpcer_all=0.5, bpnrr=0)
    assert compute_rates([], [0.9, 0.1]) == ErrorRates(
        far=0.5, apcer=0.5, apcer_by_attack={"unknown": 0.5}, apnrr=0, apnrr_by_attack={"unknown": 0}
    )
    assert rates([0.9], [None], 0.5) == rates([], [], 0.5) == ErrorRates()


def test_float32_scores_are_compared_exactly():
    scores = np.array([1, np.nextafter(np.float32(1), np.float32(0))], np.float32)
    assert rates(scores, ["live", "spoof"], 0.5).eer == 0


@seeded
@given(any_scores, any_scores)
def test_rates_equal_an_exhaustive_search(live, spoof):
    points = [
        (Fraction(sum(s >= cut for s in spoof), len(spoof)), Fraction(sum(s < cut for s in live), len(live)))
        for cut in sorted({*live, *spoof, np.inf}, reverse=True)
    ]
    result = compute_rates(live, spoof)
    assert result.eer == pytest.approx(float(sum(min(points, key=lambda point: abs(point[0] - point[1]))) / 2))
    assert result.auc == pytest.approx(np.mean([(a > b) + (a == b) / 2 for a in live for b in spoof]))
    assert result.tpr_at_fpr_1 == pytest.approx(float(max(1 - frr for far, frr in points if far * 100 <= 1)))
    assert result.bpcer_at_apcer_10 == pytest.approx(float(min(frr for far, frr in points if far * 10 <= 1)))


@seeded
@given(tied_scores, tied_scores, st.randoms(use_true_random=False))
def test_rates_are_order_invariant(live, spoof, random):
    shuffled = compute_rates(random.sample(live, len(live)), random.sample(spoof, len(spoof)))
    assert asdict(shuffled) == asdict(compute_rates(live, spoof))
