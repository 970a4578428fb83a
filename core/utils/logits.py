"""The logit function, without SciPy's import time."""

import math

MIN_PROBABILITY = 1e-300  # so that 0 and 1 have finite logits


def logit(probability: float) -> float:
    """Return `log(probability / (1 - probability))`, which is finite even for 0 and 1."""
    return math.log(max(probability, MIN_PROBABILITY) / max(1 - probability, MIN_PROBABILITY))
