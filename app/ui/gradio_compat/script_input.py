"""An invisible event input for a value that JavaScript computes."""

import gradio as gr


def create_script_input() -> gr.Textbox:
    """Return an input whose value an event's `js` supplies.

    It is never rendered. With `visible="hidden"`, Gradio would show it once its container's visibility is updated.
    """
    return gr.Textbox(visible=False)
