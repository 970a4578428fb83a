"""Error rates of presentation attack detection.

A higher score means live, and a sample is accepted when its score is at least the threshold. Rates are fractions.
Selecting a threshold and measuring at it are separate functions, so that they can use separate data.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spooflens.core.metrics.thresholds import Names, Scores, eer_threshold, find_highest_rejected, group_by_attack
from spooflens.core.utils.labels import LIVE, SPOOF

REVERSED_AUC = 0.3  # below it, the labels or the direction of the scores are probably reversed


@dataclass(frozen=True)
class ErrorRates:
    """Point estimates of the error rates. A rate is None if a class that it needs has no sample."""

    hter: float | None = None
    """The mean of `far` and `bpcer`."""
    apcer: float | None = None
    """The fraction of attacks accepted, for the worst attack type."""
    bpcer: float | None = None
    """The fraction of live samples rejected."""
    acer: float | None = None
    """The mean of `apcer` and `bpcer`."""
    auc: float | None = None
    eer: float | None = None
    tpr_at_fpr_1: float | None = None
    """The highest fraction of live samples accepted while at most 1% of attacks are."""
    hter_all: float | None = None
    """HTER over all labeled samples. An unscored sample is rejected, which is an error only if it is live."""
    hter_test_threshold: float | None = None
    """HTER at the EER threshold of these scores, as the papers that CFPL compares with report it. It uses the test
    labels.
    """
    hter_at_half: float | None = None
    """HTER at 0.5, as 3A-TTA reports it."""
    far: float | None = None
    """The fraction of attacks accepted, all types pooled."""
    apcer_by_attack: dict[str, float] = field(default_factory=dict)
    bpcer_at_apcer_1: float | None = None
    """The lowest BPCER at which no attack type has an APCER above 1%."""
    bpcer_at_apcer_5: float | None = None
    bpcer_at_apcer_10: float | None = None
    bpcer_all: float | None = None
    """The fraction of all live samples that are rejected or have no score."""
    bpnrr: float | None = None
    """The non-response rate of live samples: the fraction without a score."""
    apnrr: float | None = None
    """The non-response rate of attacks, all types pooled."""
    apnrr_by_attack: dict[str, float] = field(default_factory=dict)


def rates(p_live: ArrayLike, labels: Names, threshold: float, attacks: Names | None = None) -> ErrorRates:
    """Compute the error rates of scores at a threshold.

    Args:
        p_live: One score per sample. NaN marks an unscored sample, which counts only in `*_all` and non-response rates.
        labels: "live" or "spoof" for each sample. Samples with any other label are ignored.
        threshold: The minimum score that is accepted.
        attacks: The attack type of each sample. A missing type is "unknown".

    Raises:
        ValueError: If `p_live` and `labels` differ in length.
    """
    scores, is_live, is_spoof = get_scores_and_masks(p_live, labels)
    scored = ~np.isnan(scores)
    live, spoof = scores[is_live & scored], scores[is_spoof & scored]
    all_by_attack = group_by_attack(scores, attacks, is_spoof)
    by_attack = {
        name: scored_values
        for name, values in all_by_attack.items()
        if (scored_values := values[~np.isnan(values)]).size
    }
    apcer_by_attack = {name: float(np.mean(values >= threshold)) for name, values in by_attack.items()}
    apcer = max(apcer_by_attack.values(), default=None)
    far, bpcer = _compute_fraction(spoof >= threshold), _compute_fraction(live < threshold)
    accepted = scores >= threshold  # false for NaN
    has_both_classes = bool(live.size and spoof.size)
    eer = _compute_hter(live, spoof, eer_threshold(live=live, spoof=spoof)) if has_both_classes else None

    def compute_bpcer_at(max_apcer: float, types: Iterable[Scores]) -> float | None:
        return _compute_fraction(live <= find_highest_rejected(types, max_apcer)) if has_both_classes else None

    return ErrorRates(
        hter=_compute_mean(far, bpcer),
        apcer=apcer,
        bpcer=bpcer,
        acer=_compute_mean(apcer, bpcer),
        auc=_compute_auc(live, spoof) if has_both_classes else None,
        eer=eer,
        tpr_at_fpr_1=_compute_fraction(live > find_highest_rejected([spoof], 0.01)) if has_both_classes else None,
        hter_all=_compute_mean(_compute_fraction(~accepted[is_live]), _compute_fraction(accepted[is_spoof])),
        hter_test_threshold=eer,
        hter_at_half=_compute_hter(live, spoof, 0.5),
        far=far,
        apcer_by_attack=apcer_by_attack,
        bpcer_at_apcer_1=compute_bpcer_at(0.01, by_attack.values()),
        bpcer_at_apcer_5=compute_bpcer_at(0.05, by_attack.values()),
        bpcer_at_apcer_10=compute_bpcer_at(0.10, by_attack.values()),
        bpcer_all=_compute_fraction(~accepted[is_live]),
        bpnrr=_compute_fraction(~scored[is_live]),
        apnrr=_compute_fraction(~scored[is_spoof]),
        apnrr_by_attack={name: float(np.isnan(values).mean()) for name, values in all_by_attack.items()},
    )


def get_scores_and_masks(p_live: ArrayLike, labels: Names) -> tuple[Scores, NDArray[np.bool_], NDArray[np.bool_]]:
    """Return `p_live` as float64, the mask of live samples and the mask of spoof samples."""
    scores = np.asarray(p_live, np.float64)  # NumPy would round the threshold to compare it with float32
    label_array = np.array([label if isinstance(label, str) else "" for label in labels], str)
    if scores.shape != label_array.shape:
        raise ValueError(f"p_live has {scores.size} scores, but labels has {label_array.size} entries")
    return scores, label_array == LIVE, label_array == SPOOF


def _compute_auc(live: Scores, spoof: Scores) -> float:
    """Return the fraction of (live, spoof) pairs in which the live sample scores higher. A tie counts one half."""
    spoof = np.sort(spoof)
    below, not_above = np.searchsorted(spoof, live, "left"), np.searchsorted(spoof, live, "right")
    return float((below + not_above).sum() / (2 * live.size * spoof.size))


def _compute_hter(live: Scores, spoof: Scores, threshold: float) -> float | None:
    return _compute_mean(_compute_fraction(spoof >= threshold), _compute_fraction(live < threshold))


def _compute_fraction(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if flags.size else None


def _compute_mean(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else (first + second) / 2
