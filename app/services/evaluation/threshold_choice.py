"""Threshold selection for a target error rate, taking its confidence interval into account."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from spooflens.core.evaluation.prediction_table import build_estimator, to_name_array
from spooflens.core.metrics.requirements import Requirement, RequirementCheck, check_requirement
from spooflens.core.metrics.thresholds import compute_apcer_threshold, compute_bpcer_threshold, eer_threshold
from spooflens.core.utils.labels import LIVE, SPOOF

TARGET_STEPS = 20


@dataclass(frozen=True)
class ThresholdChoice:
    """A selected threshold, and whether its confidence interval meets the target.

    Attributes:
        threshold: The threshold to save.
        check: The target against the interval at `threshold`. None without a target.
        unsupported_threshold: A threshold below the base model's that meets the target on these samples, but whose
            interval does not. `threshold` is then higher.
        sufficient_limit: If `check` is not met, the highest lower target whose threshold would meet it, if any.
    """

    threshold: float
    check: RequirementCheck | None = None
    unsupported_threshold: float | None = None
    sufficient_limit: float | None = None


def choose_threshold(files: pd.DataFrame, target: Requirement | None, base_threshold: float) -> ThresholdChoice:
    """Choose a threshold on the rows of `aggregate_by_file`: for `target`, or else at the equal-error point.

    A limit on APCER lowers `base_threshold` only as far as the upper bound of APCER stays within that limit.
    """
    live, spoof = (files[files["label"] == label] for label in (LIVE, SPOOF))
    scores = {"live": live["p_live"].to_numpy(), "spoof": spoof["p_live"].to_numpy()}
    if target is None:
        return ThresholdChoice(eer_threshold(**scores))
    estimator, attack_types = build_estimator(files), to_name_array(spoof["attack"])

    def compute_threshold(limit: float) -> float:
        if target.rate == "apcer":
            return compute_apcer_threshold(**scores, max_apcer=limit, attacks=attack_types)
        return compute_bpcer_threshold(**scores, max_bpcer=limit)

    def check_target(threshold: float) -> RequirementCheck:
        return check_requirement(target, estimator.estimate_with_unscored(threshold))

    limits = np.linspace(target.limit, 0, TARGET_STEPS + 1).tolist()
    sufficient_limit = next((limit for limit in limits if check_target(compute_threshold(limit)).met), None)
    threshold = observed_threshold = compute_threshold(target.limit)
    if target.rate == "apcer" and threshold < base_threshold:
        supported_threshold = base_threshold if sufficient_limit is None else compute_threshold(sufficient_limit)
        threshold = min(supported_threshold, base_threshold)
    result = check_target(threshold)
    return ThresholdChoice(
        threshold,
        result,
        unsupported_threshold=observed_threshold if observed_threshold < threshold else None,
        sufficient_limit=None if result.met else sufficient_limit,
    )
