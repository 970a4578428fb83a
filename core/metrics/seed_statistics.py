"""The mean and standard deviation of a metric over seeds."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple


class SeedStatistics(NamedTuple):
    """The mean and standard deviation of a value over random seeds."""

    mean: float
    deviation: float | None
    """The sample standard deviation, or None for a single value."""


def compute_seed_statistics(values: Sequence[float | None]) -> SeedStatistics | None:
    """Return the statistics of `values`, or None if any value is None."""
    defined = [value for value in values if value is not None]
    if len(defined) < len(values):
        return None
    return SeedStatistics(statistics.fmean(defined), statistics.stdev(defined) if defined[1:] else None)
