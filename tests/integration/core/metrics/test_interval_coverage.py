"""Simulated coverage of the intervals, and the type I error rate of the paired test."""

import pytest

from benchmarks.accuracy.intervals import SCENARIOS, measure_coverage, measure_rejection_rate


@pytest.mark.parametrize("study", ["20 scenes of up to 30 near-duplicates", "20 people who differ"])
def test_clustered_samples_keep_coverage_and_type_1_error_rate(study):
    assert min(measure_coverage(SCENARIOS[study], 0.2, 120).values()) > 0.91
    assert (
        measure_rejection_rate(SCENARIOS[study], (0.2, 0.2), 60)
        < 0.11
        < 0.5
        < measure_rejection_rate(SCENARIOS[study], (0.3, 0.05), 20)
    )
