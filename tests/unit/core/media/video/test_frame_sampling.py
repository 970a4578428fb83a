import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spooflens.core.media.video.frame_sampling import MAX_SAMPLES, sample_frames
from spooflens.core.metrics.temporal_pooling import pool_scores


@given(st.sampled_from([1, 5, 24, 29.97, 60]), st.integers(2, 120), st.floats(0, 1))
def test_sampling_catches_two_second_attack_in_video_up_to_two_minutes(rate, seconds, position):
    scores, attack = np.ones(round(rate * seconds)), round(2 * rate)
    start = round(position * (len(scores) - attack))
    scores[start : start + attack] = 0
    assert pool_scores(scores[sample_frames([1 / rate] * len(scores))]) == 0


@given(st.floats(0, 1))
def test_sampling_catches_attack_in_one_sixtieth_of_long_video(position):
    scores, sampled_indices = np.ones(6000), sample_frames([0.5] * 6000)
    scores[round(position * 5900) :][:100] = 0
    assert (len(sampled_indices), pool_scores(scores[sampled_indices])) == (MAX_SAMPLES, 0)


def test_single_frame_affects_score_only_if_long_lasting():
    scores = np.array([1, 1, 1, 0, 1, 1, 1])
    assert pool_scores(scores[sample_frames([0.04] * 7)]) == 1
    assert pool_scores(scores[sample_frames([0.04] * 3 + [2] + [0.04] * 3)]) == 0


@pytest.mark.parametrize("period", [2, 3, 4, 5])
@pytest.mark.parametrize(("rate", "seconds"), [(30, 12), (24, 20), (60, 16), (16, 4), (30, 120)])
def test_sampling_covers_each_phase_of_a_flicker(rate, seconds, period):
    phases = np.array(sample_frames([1 / rate] * (rate * seconds))) % period
    assert np.bincount(phases, minlength=period).min() >= 1
