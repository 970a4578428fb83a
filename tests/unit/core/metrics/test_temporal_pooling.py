import math

import pytest

from spooflens.core.metrics.temporal_pooling import MEAN, find_deciding_frame, pool_scores, pool_videos

LIVE, ATTACK = 0.9, 0.1


@pytest.mark.parametrize("start", range(9))
def test_two_attack_frames_determine_score_at_any_position(start):
    scores = [LIVE] * start + [ATTACK, 0.2] + [LIVE] * (8 - start)
    assert pool_scores(scores) == 0.2
    assert find_deciding_frame(scores) == start + 1
    assert pool_scores(scores, MEAN) == pytest.approx(0.75)


@pytest.mark.parametrize("length", [3, 4, 10])
def test_single_outlier_frame_is_ignored(length):
    assert {pool_scores([LIVE] * bad + [ATTACK] + [LIVE] * (length - 1 - bad)) for bad in range(length)} == {LIVE}


def test_low_scores_count_only_within_one_window():
    assert pool_scores([ATTACK, LIVE, LIVE, ATTACK]) == LIVE
    assert pool_scores([LIVE, ATTACK, LIVE, ATTACK]) == ATTACK


def test_video_shorter_than_window_gets_min_score():
    assert (pool_scores([LIVE]), pool_scores([LIVE, ATTACK]), pool_scores([ATTACK, LIVE])) == (LIVE, ATTACK, ATTACK)


def test_nan_scores_are_skipped():
    assert pool_scores([LIVE, LIVE, ATTACK, math.nan, math.nan, ATTACK, LIVE]) == ATTACK
    assert math.isnan(pool_scores([math.nan]))
    assert math.isnan(pool_scores([], MEAN))


def test_interleaved_videos_are_pooled_separately():
    assert pool_videos([0.7, 0.1, 0.9, 0.3, 0.8], "babab").tolist() == [0.8, 0.1]
