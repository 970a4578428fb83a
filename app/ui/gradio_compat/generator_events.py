"""Gradio sends a generator's last value again when the generator ends, which can overwrite a newer update."""

from typing import Any

import gradio as gr


def get_final_update() -> Any:
    """Return the value that a generator event must yield last, so that the repeated value changes nothing."""
    return gr.skip()
