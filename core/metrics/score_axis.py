"""The axis of score histograms and threshold sweeps."""

import math
from dataclasses import dataclass

from spooflens.core.utils.logits import logit

BIN_COUNT = 48
MAX_ABS_LOGIT = 16.0  # scores beyond it fall into the outer bins


@dataclass(frozen=True)
class ScoreAxis:
    """Maps scores to positions. The scale is logit for probabilities, which saturate, and otherwise linear."""

    is_logit: bool
    start: float
    end: float

    def to_position(self, score: float) -> float:
        """Return the position of `score`, from 0 at `start` to 1 at `end`."""
        return ((logit(score) if self.is_logit else score) - self.start) / (self.end - self.start)

    def to_score(self, position: float) -> float:
        """Return the score at `position`. This is the inverse of `to_position`."""
        value = self.start + position * (self.end - self.start)
        return 1 / (1 + math.exp(-value)) if self.is_logit else value


def create_score_axis(min_score: float, max_score: float, threshold: float) -> ScoreAxis:
    """Return an axis that spans the scores, with `threshold` on a bin edge."""
    is_logit = min_score >= 0 and max_score <= 1 and 0 < threshold < 1 and abs(logit(threshold)) < MAX_ABS_LOGIT
    if is_logit:
        threshold = logit(threshold)
        min_score, max_score = max(logit(min_score), -MAX_ABS_LOGIT), min(logit(max_score), MAX_ABS_LOGIT)
    min_score, max_score = min(min_score, threshold), max(max_score, threshold)
    width = max(max_score - min_score, 1e-6 * max(abs(threshold), 1)) / (BIN_COUNT - 2)
    start = threshold - width * (math.floor((threshold - min_score) / width) + 1)
    return ScoreAxis(is_logit, start, start + BIN_COUNT * width)
