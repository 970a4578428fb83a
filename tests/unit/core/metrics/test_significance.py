"""TODO"""

import numpy as np
import pytest
from scipy.stats import binomtest

from spooflens.core.metrics.significance import apply_holm_correction, run_paired_test


@pytest.mark.parametrize(("first", "second"), [(0, 0), (1, 9), (12, 25), (560, 640)])
def test_paired_test_equals_mcnemar_for_independent_samples(first, second):
    wrong = [(1, 0)] * first + [(0, 1)] * second + [(1, 1), (0, 0)] * 5
    test = run_paired_test(*zip(*wrong, strict=True), ["live"] * len(wrong))
    assert (test.only_first, test.only_second) == (first, second)
    assert test.difference == pytest.approx((first - second) / len(wrong))
    assert test.p_value == pytest.approx(binomtest(first, first + second).pvalue if second else 1, abs=0.004)


def test_paired_test_counts_one_video_once():
    wrong, labels = np.arange(200) < 50, ["live"] * 200
    assert run_paired_test(wrong, wrong & False, labels).significant
    assert run_paired_test(wrong, wrong & False, labels, scenes=np.arange(200) // 50).p_value == 1
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize("subject_count", range(1, 8))
def test_significance_requires_six_subjects(subject_count):
    subjects = np.arange(420) % subject_count
    test = run_paired_test(np.ones(420), np.zeros(420), ["live"] * 420, subjects=subjects)
    assert (test.significant, test.unit, test.unit_count) == (subject_count >= 6, "subject", subject_count)
