"""The documented metrics API. It is imported lazily, since scoring uses this package without SciPy."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spooflens.core.metrics.error_rates import rates as rates
    from spooflens.core.metrics.rate_estimates import estimates as estimates
    from spooflens.core.metrics.thresholds import eer_threshold as eer_threshold

_MODULE_BY_NAME = {"eer_threshold": "thresholds", "estimates": "rate_estimates", "rates": "error_rates"}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
