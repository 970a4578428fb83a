"""`gr.HTML` patches its DOM in place, so an input keeps its state across updates. See also scripts/html_updates.js."""

import uuid


def force_replacement(markup: str) -> str:
    """Wrap `markup` in an element with a new ID, so that Gradio replaces its inputs instead of reusing them."""
    return f'<div id="{uuid.uuid4().hex}">{markup}</div>'
