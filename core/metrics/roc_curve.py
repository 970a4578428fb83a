"""Selection of the thresholds at which ROC and DET curves are drawn."""

import math

import numpy as np
from numpy.typing import ArrayLike

CELLS_PER_LOGIT = 12


def select_curve_thresholds(*, live: ArrayLike, spoof: ArrayLike) -> list[float]:
    """Return descending thresholds that trace the ROC curve at the resolution of a chart.

    The operating points are binned on a grid over the logits of FAR and BPCER, which is finest where a rate is near 0
    or 1. The first and last point of each cell are retained.

    Args:
        live: The scores of live samples, without NaN.
        spoof: The scores of attacks, without NaN.

    Returns:
        A threshold above all scores, followed by a subset of the scores. Empty if `live` or `spoof` is empty.
    """
    live, spoof = np.sort(np.asarray(live, np.float64)), np.sort(np.asarray(spoof, np.float64))
    if not (live.size and spoof.size):
        return []
    thresholds = np.union1d(live, spoof)[::-1]
    is_cell_boundary = np.zeros(thresholds.size - 1, bool)
    for scores in (live, spoof):
        rejected_counts = np.searchsorted(scores, thresholds)
        logits = np.log((rejected_counts + 0.5) / (scores.size - rejected_counts + 0.5))
        is_cell_boundary |= np.diff(np.round(CELLS_PER_LOGIT * logits)) != 0
    is_retained = np.append(True, is_cell_boundary) | np.append(is_cell_boundary, True)
    return [math.nextafter(thresholds[0], math.inf), *thresholds[is_retained].tolist()]
