"""Event listener options that avoid slow or incorrect defaults of Gradio."""

from typing import Any

HIDDEN_PROGRESS: dict[str, Any] = {"show_progress": "hidden", "show_progress_on": [], "api_visibility": "private"}
"""Listener options for an event that shows no spinner and is not part of the public API.

The empty list is needed for speed: on each message of any event, the frontend searches the page for every component
that has ever had a loading status, which includes the inputs of finished events.
"""
ALWAYS_LAST: dict[str, Any] = HIDDEN_PROGRESS | {"trigger_mode": "always_last"}
"""Listener options for a fast event that is the only writer of its outputs. Otherwise, use `StaleResponseFilter`."""
UNQUEUED: dict[str, Any] = {"queue": False}
"""Saves two of an event's five messages. Do not use it if an output is a `gr.State` with listeners."""
SKIP_VALIDATION: dict[str, Any] = {"preprocess": False}
"""Passes inputs unvalidated. After a restart, Gradio would check them against their initial range or choices."""


def get_spinner_options(component: Any) -> dict[str, Any]:
    """Return `HIDDEN_PROGRESS`, but with a small spinner and the progress shown on `component`."""
    return HIDDEN_PROGRESS | {"show_progress": "minimal", "show_progress_on": component}
