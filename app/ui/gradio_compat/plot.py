"""A replacement for `gr.Plot`, which is rebuilt at each update and has no selection events."""

from typing import Any

import gradio as gr

from spooflens.app.ui.script_loader import load_script


def create_plot(toolbar: bool = False, **options: Any) -> gr.HTML:
    """Create a Plotly chart whose value is `figure.to_json()`.

    Its `click` and `select` events pass the points' `customdata` as `EventData.points`.
    """
    return gr.HTML(
        "",
        html_template="",
        js_on_load=load_script("gradio_compat/plot"),
        apply_default_css=False,
        toolbar=toolbar,
        **options,
    )
