"""The release check ("gate"): whether a model's error rates meet a set of requirements."""

from dataclasses import dataclass

from spooflens.core.metrics.rate_estimates import Estimates
from spooflens.core.metrics.requirements import RequirementCheck, check_requirement, parse_requirements
from spooflens.core.utils.errors import Parameter, UsageError


@dataclass(frozen=True)
class ReleaseCheck:
    """The outcome of all requirements. Its fields are printed as JSON."""

    passed: bool
    checks: list[RequirementCheck]
    fitted_on: int
    """The number of samples that the model or its threshold was fitted on. They bias the rates, so any fails the check.
    """


def check_release(
    estimates: Estimates, require: str, fitted_on: int = 0, arbitrary_threshold: bool = False
) -> ReleaseCheck:
    """Check the upper bounds of `estimates` against the limits in `require`.

    Args:
        estimates: The measured rates.
        require: Limits such as `apcer<=0.05,bpcer<=10%`.
        fitted_on: The number of measured samples that the model or its threshold was fitted on.
        arbitrary_threshold: Whether the rates were measured at a default threshold that has no meaning for the scores.

    Raises:
        UsageError: If `require` is malformed, or `arbitrary_threshold` is true.
    """
    if arbitrary_threshold:
        raise UsageError(
            "bob.pad scores have no default threshold to gate at; evaluate them with a threshold",
            Parameter("threshold"),
            " or with dev scores",
            Parameter("dev_scores"),
        )
    checks = [check_requirement(requirement, estimates) for requirement in parse_requirements(require)]
    return ReleaseCheck(all(result.met for result in checks) and not fitted_on, checks, fitted_on)
