import math

import numpy as np

from spooflens.core.metrics.roc_curve import select_curve_thresholds


def test_small_sample_retains_every_distinct_score():
    thresholds = select_curve_thresholds(live=[0.9, 0.5, 0.9], spoof=[0.1, 0.5])
    assert thresholds == [math.nextafter(0.9, 1), 0.9, 0.5, 0.1]


def test_large_sample_is_downsampled_and_retains_its_extremes():
    live, spoof = np.random.default_rng(0).normal([[1], [0]], size=(2, 10_000))
    thresholds = select_curve_thresholds(live=live, spoof=spoof)
    assert len(thresholds) < 1500 and (np.diff(thresholds) < 0).all()
    assert (thresholds[1], thresholds[-1]) == (max(*live, *spoof), min(*live, *spoof))


def test_missing_class_gives_no_thresholds():
    assert select_curve_thresholds(live=[0.9], spoof=[]) == select_curve_thresholds(live=[], spoof=[0.1]) == []
