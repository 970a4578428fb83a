"""`gr.HTML` accepts a listener for a custom event only if the event's name is a string literal in `js_on_load`."""

import json
from collections.abc import Mapping


def declare_custom_events(script: str, events: Mapping[str, str]) -> str:
    """Prefix `script` with the constant `EVENTS`, which holds `events`: a mapping from keys to event names."""
    return f"const EVENTS = {json.dumps(dict(events))};\n{script}"
