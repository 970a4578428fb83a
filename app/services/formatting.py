"""Formatting of rates, scores and table cells, shared by the CLI and the UI."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spooflens.core.metrics.confidence_intervals import Estimate

RATE_NAMES = {
    "hter": "HTER",
    "far": "Attacks accepted",
    "apcer": "APCER (worst attack type)",
    "bpcer": "BPCER (live faces rejected)",
    "acer": "ACER",
    "auc": "AUC",
    "eer": "EER",
    "tpr_at_fpr_1": "TPR at 1% FPR",
    "bpnrr": "BPNRR (live without a verdict)",
    "apnrr": "APNRR (attacks without a verdict)",
    "bpcer_all": "BPCER, no verdict counted as rejected",
    "hter_all": "HTER, no verdict counted as rejected",
    "hter_test_threshold": "HTER at the test set's own threshold",
    "hter_at_half": "HTER at 0.5",
}
INTERVAL_NOTE = (
    "Beside each rate are its counts and its 95% interval. A clip, or a set of near-duplicates, counts once."
    " An adjusted interval also covers the choice of the worst attack type, or of a threshold."
)


def format_percent(rate: float | None) -> str:
    """Format a fraction as a percentage, or as a dash if it is None or NaN."""
    return "–" if rate is None or rate != rate else f"{rate:.1%}"


def format_rate_parts(rate: "Estimate | dict[str, Any] | float | None", with_interval: bool = True) -> tuple[str, str]:
    """Format a rate as its value and its details, which are the counts and the interval.

    Args:
        rate: An `Estimate`, its stored dict, or the bare number that older runs store.
        with_interval: Whether the details include the confidence interval.
    """
    if rate is None or isinstance(rate, int | float):
        return format_percent(rate), ""
    fields = rate if isinstance(rate, dict) else vars(rate)
    digits = 2 if 0 < fields["high"] < 0.005 or 0.995 < fields["low"] < 1 else 1
    counts = f"{fields['count']:,} of {fields['total']:,}; " if fields.get("total") else ""
    if not with_interval:
        return f"{fields['value']:.{digits}%}", counts.removesuffix("; ")
    counts += "adjusted " if fields.get("adjusted") else ""
    return f"{fields['value']:.{digits}%}", f"{counts}{100 * fields['low']:.{digits}f}–{fields['high']:.{digits}%}"


def format_rate(rate: "Estimate | dict[str, Any] | float | None") -> str:
    """Format a rate with its counts and interval, as in `8.3% (1 of 12; 0.2–38.5%)`."""
    value, details = format_rate_parts(rate)
    return f"{value} ({details})" if details else value


def format_score(score: float) -> str:
    """Format a score with enough digits to distinguish 0.9991 from 0.99997."""
    if 0.9 < score < 1:
        return f"{score:.{min(2 - math.floor(math.log10(1 - score)), 9)}f}".rstrip("0").rstrip(".")
    return f"{score:.3g}"


def format_cell(value: Any) -> str:
    """Format any value for a table cell. None is empty, and a list is comma-separated."""
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return ", ".join(map(format_cell, value))
    return f"{value:.4g}" if isinstance(value, float) and abs(value) < 1000 else str(value)


def escape_control_characters(text: str) -> str:
    """Escape unprintable characters, since a file name can contain a terminal's control codes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
