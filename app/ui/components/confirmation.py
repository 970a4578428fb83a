"""A confirmation dialog for destructive buttons."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS


def connect_with_confirmation(
    button: gr.Button, question: str, action: Callable[..., Any], inputs: Sequence[Any], outputs: Any
) -> None:
    """Run `action` when `button` is clicked and the user confirms a dialog.

    Args:
        button: The button of a destructive action.
        question: The dialog's text, where `{0}` is the first input's value, `{1}` the second's, and so on. The browser
            substitutes them, so such an input cannot be a `gr.State`.
        action: The callback. It receives the same values that the dialog showed.
        inputs: The callback's input components.
        outputs: The callback's output components.
    """
    # The dialog's response replaces the button's label as the first input.
    js = rf"""(_, ...values) => {{
      const question = {json.dumps(question)}.replace(/\{{(\d+)\}}/g, (_, index) => values[index]);
      return [confirm(question) ? "yes" : "no", ...values.slice(0, {len(inputs)})];
    }}"""

    def run_if_confirmed(response: str, *values: Any) -> Any:
        return action(*values) if response == "yes" else gr.skip()

    button.click(handle_errors(run_if_confirmed), [button, *inputs], outputs, js=js, **HIDDEN_PROGRESS)
