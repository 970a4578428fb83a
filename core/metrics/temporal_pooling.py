"""Pooling of frame scores, in time order, into a video score."""

import math
from collections.abc import Hashable, Iterable
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

Pooling = Literal["worst_stretch", "mean"]

WORST_WINDOW: Pooling = "worst_stretch"
"""The minimum of the sliding-window medians: a video is live only if every window is."""
MEAN: Pooling = "mean"
"""The mean, as in the papers. Live frames can outweigh an attack."""
WINDOW_SIZE = 3  # the smallest window whose median ignores one outlier


def pool_scores(scores: ArrayLike, rule: Pooling = WORST_WINDOW) -> float:
    """Pool frame `scores` with `rule`. NaN scores are ignored, and the result is NaN if all are."""
    values = np.asarray(scores, np.float64)
    values = values[~np.isnan(values)]
    if not values.size:
        return math.nan
    return math.fsum(values) / values.size if rule == MEAN else float(values[find_deciding_frame(values)])


def find_deciding_frame(scores: ArrayLike) -> int:
    """Return the index of the score that is the lowest median of `WINDOW_SIZE` consecutive scores.

    Two low scores within a window decide, at the ends as in the middle. Of only two scores, the lower decides. The rule
    selects a frame, so it gives the same verdict for probabilities and logits.
    """
    values = np.asarray(scores, np.float64)
    windows = sliding_window_view(values, min(WINDOW_SIZE, values.size))
    median_indices = np.argsort(windows, axis=1, kind="stable")[:, (windows.shape[1] - 1) // 2] + np.arange(
        len(windows)
    )
    return int(median_indices[values[median_indices].argmin()])


def pool_videos(scores: ArrayLike, videos: Iterable[Hashable], rule: Pooling = WORST_WINDOW) -> NDArray[np.float64]:
    """Return one score per video, in order of first appearance. `videos` has the video key of each score."""
    frames: dict[Hashable, list[float]] = {}
    for video, score in zip(videos, np.asarray(scores, np.float64).tolist(), strict=True):
        frames.setdefault(video, []).append(score)
    return np.array([pool_scores(video_scores, rule) for video_scores in frames.values()], np.float64)
