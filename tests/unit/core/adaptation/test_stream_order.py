"""The orders of a dataset stream."""

import numpy as np

from spooflens.core.adaptation.stream_order import build_stream_order


def test_build_stream_order_implements_each_order():
    labels = np.array(["live"] * 4 + ["spoof"] * 3, dtype=object)

    def build_order(order, seed=0, length=0):
        return build_stream_order(labels, order, seed, lambda build_order: -build_order, length).tolist()

    assert build_order("recorded") == sorted(build_order("shuffled")) == list(range(7))
    assert build_order("shuffled") == build_order("shuffled") != build_order("shuffled", seed=1)
    assert sorted(build_order("live-first")[:4]) == [0, 1, 2, 3] == sorted(build_order("spoof-first")[3:])
    assert sorted(build_order("spoof-only", length=6)) == [4, 4, 5, 5, 6, 6]
    assert (len(build_order("rare-spoof")), sum(row > 3 for row in build_order("rare-spoof"))) == (30, 3)
    assert max(build_order("creeping")[:100]) == 3
    assert build_order("creeping")[100:] == [4, 5, 6]
