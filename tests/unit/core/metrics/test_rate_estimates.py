"""Confidence intervals of the error rates."""

import numpy as np
import pytest
from hypothesis import given, settings
from scipy.stats import binomtest

from spooflens.core.metrics import estimates, rates
from tests.helpers.metrics import estimate_attacks, tied_scores


@pytest.mark.parametrize(("accepted", "total"), [(0, 12), (0, 12_000), (3, 40), (7, 7)])
def test_independent_samples_get_the_exact_binomial_interval(accepted, total):
    far = estimate_attacks(accepted, total)["far"]
    assert (far.count, far.total) == (accepted, total)
    assert (far.low, far.high) == pytest.approx(tuple(binomtest(accepted, total).proportion_ci()))


def test_apcer_lower_bound_is_bonferroni_corrected():
    apcer = estimate_attacks(20, 80, attacks=list("abcd") * 20)["apcer"]
    assert apcer.low == pytest.approx(binomtest(5, 20).proportion_ci(1 - 0.05 / 4).low)


def test_duplicates_do_not_narrow_interval():
    once, repeated = estimate_attacks(2, 12)["far"], estimate_attacks(100, 600, scenes=np.arange(600) // 50)["far"]
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert estimate_attacks(100, 600, subjects=np.arange(600) // 50)["far"].independent == pytest.approx(12)
    assert estimate_attacks(0, 600, subjects=np.arange(600) // 300)["far"].high > 0.3


@pytest.mark.parametrize("accepted", [0, 1, 8, 80])
@pytest.mark.parametrize("first_subject_size", [1, 40])
def test_one_subject_is_weaker_evidence_than_two(accepted, first_subject_size):
    one = estimate_attacks(accepted, 80, subjects=["ann"] * 80)["far"]
    two = estimate_attacks(accepted, 80, subjects=np.arange(80) < first_subject_size)["far"]
    assert one.independent < two.independent and one.high >= two.high
    assert (one.subjects, two.subjects) == (1, 2)


def test_subject_count_omits_unnamed_samples():
    assert estimate_attacks(0, 95, subjects=["ann", "bob"] * 40 + [None] * 15)["far"].subjects == 2


def test_interval_is_marked_adjusted_unless_it_is_that_of_its_count():
    scores, labels = [0.9] * 43 + [0.1] * 37, ["live"] * 40 + ["spoof"] * 40
    actual = estimates(scores, labels, 0.5, ["print", "replay"] * 40)
    for name, rate in actual.items():
        if rate.total:
            exact = tuple(binomtest(rate.count, rate.total).proportion_ci())
            assert ((rate.low, rate.high) == pytest.approx(exact)) != rate.adjusted, name
    assert actual["apcer"].adjusted and not estimate_attacks(3, 40)["apcer"].adjusted


@settings(max_examples=40)
@given(tied_scores, tied_scores)
def test_every_rate_lies_in_its_interval(live, spoof):
    labels, index = ["live"] * len(live) + ["spoof"] * len(spoof), np.arange(len(live + spoof))
    given = (live + spoof, labels, 0.5, ["ab"[each % 2] for each in index])
    plain, actual = vars(rates(*given)), estimates(*given, scenes=index // 2, subjects=index // 6)
    plain |= {f"apcer:{name}": rate for name, rate in plain.pop("apcer_by_attack").items()}
    plain |= {f"apnrr:{name}": rate for name, rate in plain.pop("apnrr_by_attack").items()}
    assert {name: rate.value for name, rate in actual.items()} == pytest.approx(plain)
    assert all(0 <= rate.low <= rate.value <= rate.high <= 1 and rate.low < rate.high for rate in actual.values())
