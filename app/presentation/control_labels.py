"""Render the parameters in a message as the UI controls that set them."""

from collections.abc import Iterable

from spooflens.core.utils.errors import MessagePart, format_error, format_message

CONTROL_LABELS = {
    "cropped": "“The pictures are face crops already”",
    "live_index": "“Live index”",
    "live_label": "“Live label”",
    "margin": "“Crop margin”",
    "replace": "tick “Replace”",
    "scale": "“Scale”",
    "set": "“Constants”",
    "size": "“Size”",
    "spoof_score": "under “More settings”",
    "trust_labels": "tick “Go on if the classes look swapped”",
}
"""By parameter name. A parameter that has no control is omitted from the message."""


def format_ui_message(parts: Iterable[MessagePart]) -> str:
    """Return a message as unescaped text that names controls."""
    return format_message(parts, CONTROL_LABELS.get)


def format_ui_error(error: Exception) -> str:
    """Return an error's single-line message as unescaped text that names controls."""
    return format_error(error, CONTROL_LABELS.get)
