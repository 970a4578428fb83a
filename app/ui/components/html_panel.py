"""Panels that show HTML rendered from templates."""

from collections.abc import Sequence
from typing import Any

import gradio as gr

from spooflens.app.ui.script_loader import load_script


def create_html_panel(value: str = "", **options: Any) -> gr.HTML:
    """Create a `gr.HTML` whose `select` event passes a clicked element's `data-pick` value as `EventData.pick`."""
    return gr.HTML(value, js_on_load=load_script("components/pick"), apply_default_css=False, **options)


def reveal_on(events: Sequence[Any], elem_id: str) -> None:
    """On each of `events`, scroll to `elem_id` if it is below the viewport, as results are on a narrow screen."""
    js = f"""() => {{
      const result = document.getElementById("{elem_id}");
      if (result.getBoundingClientRect().top > 0.8 * innerHeight) result.scrollIntoView({{ behavior: "smooth" }});
    }}"""
    gr.on(list(events), None, js=js)
