"""Selection of the video frames to score."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from PIL import Image

from spooflens.core.metrics.temporal_pooling import WINDOW_SIZE

AUTO_FRAME_COUNT = 0  # a frame count that means "derive it from the duration"
MIN_ATTACK_SECONDS = 2.0  # the shortest attack that sampling must catch
SAMPLE_INTERVAL = MIN_ATTACK_SECONDS / WINDOW_SIZE  # seconds on average; such an attack gets at least DECIDING_SAMPLES
GOLDEN_RATIO = (1 + 5**0.5) / 2  # the fractional parts of its multiples have no period, and fill [0, 1) evenly
MIN_JITTER_FRAMES = 4
MIN_SAMPLES, MAX_SAMPLES = 16, 180
MAJORITY_SAMPLES = WINDOW_SIZE // 2 + 1

FrameSelector = Callable[[Sequence[float]], list[int]]
"""Maps the frame durations, in seconds, to the ascending indices of the frames to decode."""


@dataclass(frozen=True)
class Frame:
    """A decoded, upright frame, with its index and time in the video."""

    index: int
    seconds: float
    image: Image.Image
    aspect_scale: tuple[float, float] = (1, 1)
    """The horizontal and vertical factors by which `image` was scaled to get square pixels."""


def select_evenly(total: int, count: int) -> list[int]:
    """Return the midpoints of `count` equal parts of `range(total)`, or every index if `count >= total`."""
    count = min(count, total)
    return [(2 * index + 1) * total // (2 * count) for index in range(count)]


def sample_frames(durations: Sequence[float], frame_count: int = AUTO_FRAME_COUNT) -> list[int]:
    """Select frames at evenly spaced times.

    Args:
        durations: Each frame's duration in seconds.
        frame_count: The maximum number of frames. `AUTO_FRAME_COUNT` selects enough to catch an attack of
            `MIN_ATTACK_SECONDS`, and repeats a long-lasting frame, so that pooling does not discard it as an outlier.

    Returns:
        The frame indices, in ascending order.
    """
    if frame_count != AUTO_FRAME_COUNT:
        return list(dict.fromkeys(_sample_at_even_times(durations, frame_count)))
    capped_durations = np.minimum(durations, MIN_ATTACK_SECONDS).tolist()  # a long pause must not use up the samples
    frame_count = min(max(math.ceil(round(sum(capped_durations) / SAMPLE_INTERVAL, 3)), MIN_SAMPLES), MAX_SAMPLES)
    return [
        index
        for index, _ in groupby(_sample_at_even_times(capped_durations, frame_count))
        for _ in range(MAJORITY_SAMPLES if capped_durations[index] >= MAJORITY_SAMPLES * SAMPLE_INTERVAL else 1)
    ]


def _sample_at_even_times(durations: Sequence[float], sample_count: int) -> list[int]:
    is_constant_rate = max(durations) <= 1.1 * min(durations)  # timestamps are rounded
    if is_constant_rate and (sample_count < MIN_SAMPLES or sample_count >= len(durations)):
        return select_evenly(len(durations), sample_count)
    end_times = np.cumsum(np.ones(len(durations)) if is_constant_rate else durations)
    times = (
        (np.arange(sample_count) + 0.5 + _compute_sampling_offsets(sample_count, len(durations)))
        * end_times[-1]
        / sample_count
    )
    return np.searchsorted(end_times, times, side="right").tolist()


def _compute_sampling_offsets(sample_count: int, frame_count: int) -> np.ndarray:
    """Return each sample's offset, in intervals. A fixed interval aliases with flicker and with alternating frames."""
    if sample_count < MIN_SAMPLES:  # too few to cover the phases of a period
        return np.zeros(sample_count)
    frame_duration = sample_count / frame_count
    # Samples stay at least one frame apart, so that no frame is drawn twice.
    width = min(max(0.5, MIN_JITTER_FRAMES * frame_duration), max(1 - frame_duration, 0))
    return width * ((np.arange(sample_count) * GOLDEN_RATIO + 0.5) % 1 - 0.5)
