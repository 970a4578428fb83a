"""Detect wrong preprocessing or output settings from a model's scores on a few labeled examples."""

import numpy as np
from numpy.typing import NDArray

from spooflens.core.scoring.scorer import sigmoid
from spooflens.core.utils.arrays import Floats

MIN_LOGIT_RANGE = 0.5


def find_score_warnings(logits: Floats, is_live: NDArray[np.bool_]) -> list[str]:
    """Return at most one warning: that the scores are constant, reversed, or all on one side of the threshold.

    Args:
        logits: Each example's live logit minus the threshold's logit.
        is_live: Each example's true label.
    """
    if np.ptp(logits) < MIN_LOGIT_RANGE:
        return ["The scores look constant. Check the scale, the mean and the deviation."]
    if sigmoid(logits[~is_live]).mean() > sigmoid(logits[is_live]).mean():
        return ["The scores look reversed: the attacks score above the live faces. Check the live index and the scale."]
    if len(set(logits >= 0)) == 1:
        return ["All examples get the same verdict. Check the live index, the channel order and the scale."]
    return []
