"""Parsers for lists and settings that users type in the CLI or the UI."""

import re
from fractions import Fraction
from typing import Any

from spooflens.core.utils.errors import Parameter, UsageError


def split_names(names: str) -> list[str]:
    """Split a comma-separated list, dropping whitespace and empty items."""
    return [name.strip() for name in names.split(",") if name.strip()]


def parse_numbers(text: str, option_name: str) -> list[float]:
    """Parse text such as `0.485, 0.456, 0.406`, `[0.5 0.5 0.5]`, `1/255` or `112x96`. Errors name `option_name`."""
    try:
        tokens = re.split(r"[\s,;x×]+", text.strip("[]() "))
        return [float(Fraction(token)) if "/" in token else float(token) for token in tokens]
    except (ValueError, ArithmeticError):
        raise UsageError(f"the {option_name} takes numbers such as 128, 0.5 or 1/255, not {text!r}") from None


def parse_onnx_options(raw_options: dict[str, Any]) -> dict[str, Any]:
    """Convert `raw_options` to the keyword arguments for importing an ONNX model, omitting empty values."""
    options = {name: value for name, value in raw_options.items() if value not in (None, "") and value is not False}
    if not {"margin", "live_index"} <= options.keys():
        raise UsageError(
            "an ONNX model needs its crop margin",
            Parameter("margin"),
            " and the index of its live class",
            Parameter("live_index"),
        )
    options["bgr"] = "bgr" in options
    for name in options.keys() & {"size", "scale", "mean", "std"}:
        numbers = parse_numbers(options[name], name)
        if len(numbers) > (max_count := {"size": 2, "scale": 1}.get(name, 3)):
            noun = "numbers" if max_count > 1 else "number"
            raise UsageError(f"the {name} takes at most {max_count} {noun}, with a point for decimals")
        options[name] = numbers if numbers[1:] else numbers[0]
    return options


def parse_setting_overrides(changes: list[str] | None) -> dict[str, str | list[str]]:
    """Parse `NAME=VALUE` items. A value with a comma is a list: `layers=4,8`, or `layers=4,` for one element."""
    if malformed := [change for change in changes or [] if "=" not in change]:
        raise UsageError("a setting", Parameter("set"), f" takes NAME=VALUE, not {malformed[0]!r}")
    pairs = (change.split("=", 1) for change in changes or [])
    return {name.replace("-", "_"): split_names(value) if "," in value else value for name, value in pairs}
