"""Threshold selection from live and spoof scores."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Scores = NDArray[np.float64]
Names = Iterable[str | None]
UNKNOWN_ATTACK = "unknown"
LOGIT_CLIP = 1e-7  # a float32 softmax saturates about here


def eer_threshold(*, live: ArrayLike, spoof: ArrayLike) -> float:
    """Return the threshold at which FAR and BPCER are closest, halfway between two scores. Ties go to the highest.

    Args:
        live: The scores of live samples. NaN is ignored.
        spoof: The scores of attacks. NaN is ignored.

    Raises:
        ValueError: If `live` or `spoof` has no score.
    """
    live, spoof = _sort_scores(live), _sort_scores(spoof)
    candidates = np.union1d(live, spoof)
    rejected = np.searchsorted(live, candidates)
    accepted = spoof.size - np.searchsorted(spoof, candidates)
    gaps = np.abs(accepted * live.size - rejected * spoof.size)  # in integers, so that equal gaps compare equal
    best = np.flatnonzero(gaps == gaps.min())[-1]
    return _compute_midpoint(candidates[best - 1], candidates[best]) if best else float(candidates[0])


def compute_apcer_threshold(
    *, live: ArrayLike, spoof: ArrayLike, max_apcer: float, attacks: Names | None = None
) -> float:
    """Return the threshold with the lowest BPCER at which no attack type has an APCER above `max_apcer`.

    `attacks` has the attack type of each score in `spoof`.
    """
    live, spoof = _sort_scores(live), np.asarray(spoof, np.float64)
    rejected = find_highest_rejected(group_by_attack(spoof, attacks, ~np.isnan(spoof)).values(), max_apcer)
    accepted = live[live > rejected]
    if not accepted.size:
        return math.nextafter(rejected, math.inf)
    return _compute_midpoint(rejected, accepted[0]) if math.isfinite(rejected) else float(accepted[0])


def compute_bpcer_threshold(*, live: ArrayLike, spoof: ArrayLike, max_bpcer: float) -> float:
    """Return the threshold with the lowest APCER at which BPCER is at most `max_bpcer`, which must be below 1."""
    live, spoof = _sort_scores(live), _sort_scores(spoof)
    accepted = float(live[math.floor(round(max_bpcer * live.size, 9))])
    rejected = spoof[spoof < accepted]
    return _compute_midpoint(rejected[-1], accepted) if rejected.size else accepted


def group_by_attack(scores: Scores, attacks: Names | None, mask: NDArray[np.bool_]) -> dict[str, Scores]:
    """Return the `scores` selected by `mask`, by attack type in sorted order."""
    names = [None] * scores.size if attacks is None else attacks
    groups = defaultdict(list)
    for score, name, is_selected in zip(scores.tolist(), names, mask.tolist(), strict=True):
        if is_selected:
            groups[name if isinstance(name, str) and name else UNKNOWN_ATTACK].append(score)
    return {name: np.array(groups[name]) for name in sorted(groups)}


def find_highest_rejected(attack_types: Iterable[Scores], max_fraction: float) -> float:
    """Return the highest attack score that must be rejected to accept at most `max_fraction` of each type."""
    highest = -math.inf
    for scores in attack_types:
        allowed = math.floor(round(max_fraction * scores.size, 9))
        if allowed < scores.size:
            highest = max(highest, float(np.sort(scores)[-1 - allowed]))
    return highest


def _compute_midpoint(low: float, high: float) -> float:
    """Return a value in (low, high]. Probabilities saturate at 0 and 1, so their midpoint is taken in logit space."""
    middle = low / 2 + high / 2
    if low >= 0 and high <= 1:
        ends = np.clip([low, high], LOGIT_CLIP, 1 - LOGIT_CLIP)
        odds = np.sqrt(np.prod(ends / (1 - ends)))
        if low < odds / (1 + odds) <= high:
            middle = odds / (1 + odds)
    return float(middle if low < middle <= high else high)


def _sort_scores(values: ArrayLike) -> Scores:
    scores = np.asarray(values, np.float64)
    scores = np.sort(scores[~np.isnan(scores)])
    if not scores.size:
        raise ValueError("a threshold needs scores of both classes")
    return scores
