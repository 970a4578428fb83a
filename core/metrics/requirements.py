"""Requirements of a release check: limits on the upper confidence bounds of error rates."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field, replace

from spooflens.core.metrics.confidence_intervals import (
    Estimate,
    compute_binomial_bounds,
    estimate_maximum,
    estimate_mean,
)
from spooflens.core.metrics.rate_estimates import APCER_PREFIX, APNRR_PREFIX, Estimates
from spooflens.core.utils.errors import UsageError

SUPPORTED_RATES = ("apcer", "bpcer", "far", "hter", "acer", "bpnrr", "apnrr")
MAX_EXTRA_SAMPLES = 10**7
NO_EVIDENCE = Estimate(0.0, 0.0, 1.0, count=0, total=0, independent=0.0)


@dataclass(frozen=True)
class Requirement:
    """An upper limit on one of `SUPPORTED_RATES`, as a fraction."""

    rate: str
    limit: float


@dataclass(frozen=True)
class RequirementCheck:
    """The outcome of one requirement. Its fields are printed as JSON."""

    rate: str
    limit: float
    estimate: Estimate | None
    """None if the data lacks a class that the rate needs."""
    met: bool
    more_captures: int | None
    """The additional independent samples, per class or attack type, that would meet the limit at the same error rate.

    None if no number would.
    """
    unscored_live: int = 0
    """Live samples without a verdict, which `estimate` counts as rejected."""
    unscored_attack_types: list[str] = field(default_factory=list)
    """Attack types without any verdict, for which `estimate` allows any rate."""


def parse_requirements(text: str) -> list[Requirement]:
    """Parse comma-separated limits such as `apcer<=0.05,bpcer<=10%`.

    Raises:
        UsageError: If an item is malformed, names an unsupported rate, or has a limit above 1.
    """
    requirements = []
    for item in text.split(","):
        match = re.fullmatch(r"([a-z]+)(?:<=|≤|<)(\d*\.?\d+(?:e-\d+)?)(%?)", "".join(item.lower().split()))
        if not match or match[1] not in SUPPORTED_RATES:
            raise UsageError(
                f"invalid requirement {item.strip()!r}: expected a limit such as apcer<=0.05"
                f" on one of {', '.join(SUPPORTED_RATES)}"
            )
        if (limit := float(match[2]) / (100 if match[3] else 1)) > 1:
            raise UsageError(f"in {item.strip()!r}, write the limit as a fraction (0.05) or a percentage (5%)")
        requirements.append(Requirement(match[1], limit))
    return requirements


def check_requirement(requirement: Requirement, estimates: Estimates) -> RequirementCheck:
    """Compare the upper bound of a rate with its limit.

    A missing verdict never helps. A live sample without one counts as rejected. An attack without one was not accepted,
    but is no evidence either, so it does not narrow the interval.
    """
    rate, limit = requirement.rate, requirement.limit
    attack_types = [name.removeprefix(APNRR_PREFIX) for name in estimates if name.startswith(APNRR_PREFIX)]
    unscored_types = [name for name in attack_types if APCER_PREFIX + name not in estimates]
    checked_estimates = estimates | {APCER_PREFIX + name: NO_EVIDENCE for name in unscored_types}
    if "bpcer_all" in estimates:
        checked_estimates["bpcer"] = estimates["bpcer_all"]
    if rate not in checked_estimates:
        return RequirementCheck(rate, limit, None, False, None)
    estimate = _estimate_with_extra_samples(checked_estimates, rate, 0)
    extra_count = bisect_left(
        range(MAX_EXTRA_SAMPLES),
        True,
        key=lambda count: _estimate_with_extra_samples(checked_estimates, rate, count).high <= limit,
    )
    counts_live = rate in ("bpcer", "hter", "acer") and "bpnrr" in estimates
    return RequirementCheck(
        rate,
        limit,
        estimate,
        met=estimate.high <= limit,
        more_captures=0 if estimate.high <= limit else extra_count if extra_count < MAX_EXTRA_SAMPLES else None,
        unscored_live=(estimates["bpnrr"].count or 0) if counts_live else 0,
        unscored_attack_types=unscored_types if rate in ("apcer", "acer") else [],
    )


def _estimate_with_extra_samples(estimates: Estimates, rate: str, count: int) -> Estimate:
    """Return the estimate of `rate` after `count` more independent samples with the same error rate."""
    if rate in ("hter", "acer"):
        attacks = "far" if rate == "hter" else "apcer"
        return estimate_mean(
            _estimate_with_extra_samples(estimates, attacks, count),
            _estimate_with_extra_samples(estimates, "bpcer", count),
        )
    if rate == "apcer":
        return estimate_maximum(
            [
                _estimate_with_extra_samples(estimates, name, count)
                for name in estimates
                if name.startswith(APCER_PREFIX)
            ]
        )
    low, high = compute_binomial_bounds(estimates[rate].value, size := (estimates[rate].independent or 0) + count)
    return replace(estimates[rate], low=low, high=high, independent=size)
