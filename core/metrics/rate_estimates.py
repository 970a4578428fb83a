"""The rates of `ErrorRates`, each with its counts and confidence interval."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spooflens.core.metrics.confidence_intervals import (
    Estimate,
    GroupCodes,
    SampleClusters,
    compute_binomial_bounds,
    estimate_auc_interval,
    estimate_maximum,
    estimate_mean,
)
from spooflens.core.metrics.error_rates import get_scores_and_masks
from spooflens.core.metrics.thresholds import UNKNOWN_ATTACK, Names, Scores, eer_threshold, find_highest_rejected

Groups = Iterable[Hashable]
"""The group of each sample. None or NaN means unknown."""
Estimates = dict[str, Estimate]
"""Keyed by the fields of `ErrorRates`, `apcer:<type>` and `apnrr:<type>`. A rate that lacks a class is omitted."""

APCER_PREFIX = "apcer:"
APNRR_PREFIX = "apnrr:"


def estimates(
    p_live: ArrayLike,
    labels: Names,
    threshold: float,
    attacks: Names | None = None,
    *,
    scenes: Groups | None = None,
    subjects: Groups | None = None,
) -> Estimates:
    """Compute the error rates of `rates`, each with its counts and 95% confidence interval.

    Args:
        p_live: One score per sample, or NaN for an unscored sample.
        labels: "live" or "spoof" for each sample. Samples with any other label are ignored.
        threshold: The minimum score that is accepted.
        attacks: The attack type of each sample.
        scenes: A group key per sample. A group, such as a video's frames or near-duplicate images, counts as one
            sample.
        subjects: The subject of each sample. Intervals widen as errors cluster by subject.
    """
    return RateEstimator(p_live, labels, attacks, scenes=scenes, subjects=subjects).estimate_all(threshold)


def encode_groups(groups: Groups | None, size: int) -> GroupCodes:
    """Encode `groups` as integers from 0, with -1 for unknown."""
    if groups is None:
        return np.full(size, -1)
    if isinstance(groups, np.ndarray) and groups.dtype != object:
        return np.where(groups == groups, np.unique(groups, return_inverse=True)[1], -1)
    code_by_group: dict[Hashable, int] = {}
    group_codes = (
        -1 if group is None or group != group else code_by_group.setdefault(group, len(code_by_group))
        for group in groups
    )
    return np.fromiter(group_codes, int, size)


def encode_scenes(scenes: Groups | None, size: int) -> GroupCodes:
    """Encode `scenes` as integers, with a unique code for each sample that has no scene."""
    group_codes = encode_groups(scenes, size)
    return np.where(group_codes < 0, size + np.arange(size), group_codes)


@dataclass(frozen=True)
class _ClassScores:
    scores: Scores
    clusters: SampleClusters

    def estimate_accepted(self, threshold: float) -> Estimate:
        return self.clusters.estimate_rate(self.scores >= threshold)

    def estimate_rejected(self, threshold: float) -> Estimate:
        return self.clusters.estimate_rate(self.scores < threshold)

    def estimate_non_response(self) -> Estimate:
        return self.clusters.estimate_rate(np.isneginf(self.scores))


class RateEstimator:
    """Labeled scores, prepared for estimating rates at many thresholds. It takes the arguments of `estimates`."""

    def __init__(
        self,
        p_live: ArrayLike,
        labels: Names,
        attacks: Names | None = None,
        *,
        scenes: Groups | None = None,
        subjects: Groups | None = None,
    ) -> None:
        scores, is_live, is_spoof = get_scores_and_masks(p_live, labels)
        scene, subject, scored = (
            encode_scenes(scenes, scores.size),
            encode_groups(subjects, scores.size),
            ~np.isnan(scores),
        )
        attack_names = [None] * scores.size if attacks is None else attacks
        types = np.array([name if isinstance(name, str) and name else UNKNOWN_ATTACK for name in attack_names], str)

        def select_samples(rows: NDArray[np.bool_]) -> _ClassScores | None:
            values = np.where(scored, scores, -np.inf)[rows]  # no threshold accepts a sample without a score
            return _ClassScores(values, SampleClusters(scene[rows], subject[rows])) if values.size else None

        self._live, self._spoof = select_samples(is_live & scored), select_samples(is_spoof & scored)
        self._with_unscored = select_samples(is_live), select_samples(is_spoof)
        names = np.unique(types[is_spoof]).tolist()
        self._types_with_unscored = {
            name: selected for name in names if (selected := select_samples(is_spoof & (types == name)))
        }
        self._types = {
            name: selected for name in names if (selected := select_samples(is_spoof & scored & (types == name)))
        }

    def estimate_at(self, threshold: float) -> Estimates:
        """Return the threshold-dependent rates of the scored samples."""
        result = {}
        if self._live:
            result["bpcer"] = self._live.estimate_rejected(threshold)
        if self._spoof:
            by_type = {
                APCER_PREFIX + name: attacks.estimate_accepted(threshold) for name, attacks in self._types.items()
            }
            result |= {
                "far": self._spoof.estimate_accepted(threshold),
                "apcer": estimate_maximum(list(by_type.values())),
            } | by_type
        if self._live and self._spoof:
            result |= {
                "hter": estimate_mean(result["far"], result["bpcer"]),
                "acer": estimate_mean(result["apcer"], result["bpcer"]),
            }
        return result

    def estimate_with_unscored(self, threshold: float) -> Estimates:
        """Return the rates of `estimate_at`, and those that count unscored samples."""
        result, (live, spoof) = self.estimate_at(threshold), self._with_unscored
        if live:
            result |= {"bpcer_all": live.estimate_rejected(threshold), "bpnrr": live.estimate_non_response()}
        if spoof:
            result["apnrr"] = spoof.estimate_non_response()
        for name, attacks in self._types_with_unscored.items():
            result[APNRR_PREFIX + name] = attacks.estimate_non_response()
        if live and spoof:
            result["hter_all"] = estimate_mean(result["bpcer_all"], spoof.estimate_accepted(threshold))
        return result

    def estimate_all(self, threshold: float) -> Estimates:
        """Return the rates of `estimate_with_unscored`, and those that do not depend on `threshold`."""
        result, live, spoof = self.estimate_with_unscored(threshold), self._live, self._spoof
        if not (live and spoof):
            return result
        eer = self.estimate_at(eer_threshold(live=live.scores, spoof=spoof.scores))["hter"]
        result |= {"eer": eer, "hter_test_threshold": eer, "hter_at_half": self.estimate_at(0.5)["hter"]}
        for percent in (1, 5, 10):
            result[f"bpcer_at_apcer_{percent}"] = _estimate_bpcer_at_apcer(
                percent / 100, live, list(self._types.values())
            )
        return result | {
            "auc": _estimate_auc(live, spoof),
            "tpr_at_fpr_1": _compute_complement(_estimate_bpcer_at_apcer(0.01, live, [spoof])),
        }


def _estimate_auc(live: _ClassScores, spoof: _ClassScores) -> Estimate:
    def compute_placements(scores: Scores, other: Scores) -> Scores:
        other = np.sort(other)
        return (np.searchsorted(other, scores, "left") + np.searchsorted(other, scores, "right")) / (2 * other.size)

    above, below = compute_placements(live.scores, spoof.scores), compute_placements(spoof.scores, live.scores)
    sizes = live.clusters.compute_effective_size(above), spoof.clusters.compute_effective_size(below)
    size_divisor = 2 if live.clusters.subject_count and spoof.clusters.subject_count else 1  # as in `estimate_mean`
    return estimate_auc_interval(float(above.mean()), *(max(size / size_divisor, 1) for size in sizes))


def _estimate_bpcer_at_apcer(max_apcer: float, live: _ClassScores, types: list[_ClassScores]) -> Estimate:
    """The interval covers the uncertainty of the threshold. With too few attacks to locate it, its upper bound is 1."""

    def compute_threshold(attacks: _ClassScores, allowed: float) -> float:
        return float(np.nextafter(find_highest_rejected([attacks.scores], allowed), np.inf))

    point_threshold, low_threshold, high_threshold = -np.inf, -np.inf, -np.inf
    for attacks in types:
        size = attacks.estimate_accepted(threshold := compute_threshold(attacks, max_apcer)).independent or 1
        apcer_low, apcer_high = compute_binomial_bounds(max_apcer, size)
        has_enough_attacks = compute_binomial_bounds(0, size)[1] <= max_apcer
        point_threshold, low_threshold = (
            max(point_threshold, threshold),
            max(low_threshold, compute_threshold(attacks, apcer_high)),
        )
        high_threshold = max(high_threshold, compute_threshold(attacks, apcer_low) if has_enough_attacks else np.inf)
    estimate = live.estimate_rejected(point_threshold)
    low, high = (
        min(live.estimate_rejected(low_threshold).low, estimate.low),
        max(live.estimate_rejected(high_threshold).high, estimate.high),
    )
    return estimate.adjust_interval(low, high)


def _compute_complement(rate: Estimate) -> Estimate:
    count = (rate.total or 0) - (rate.count or 0)
    return replace(rate, value=1 - rate.value, low=1 - rate.high, high=1 - rate.low, count=count)
