"""A webcam preview that sends frames to the server."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr
from PIL import Image

from spooflens.app.presentation.markup import render_template
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.script_loader import load_script


class Webcam:
    """A camera preview with buttons that send frames to the server.

    Args:
        name: The element ID, which must be unique in the page.
        continuous: The label of the button that sends frames continuously.
        snapshot: The label of the button that sends one frame. If empty, there is no such button.
        pause_ms: The delay between a response and the next frame.
    """

    def __init__(self, name: str, continuous: str, snapshot: str = "", pause_ms: int = 0) -> None:
        self._name = name
        self._component = gr.HTML(
            html_template=render_template("components/webcam", continuous=continuous, snapshot=snapshot),
            js_on_load=load_script("components/webcam"),
            apply_default_css=False,
            elem_id=name,
            name=name,
            continuous=continuous,
            snapshot=snapshot,
            pause=pause_ms,
        )

    def on_frame(self, callback: Callable[..., Any], inputs: Any, outputs: Sequence[Any]) -> None:
        """Call `callback` with each frame's `gr.EventData` (see `decode_webcam_frame`). An error pauses capture."""
        event = self._component.input(
            handle_errors(callback), inputs, list(outputs), trigger_mode="multiple", **HIDDEN_PROGRESS
        )
        event.success(None, js=self.get_response_js(stop=False))
        event.failure(None, js=self.get_response_js(stop=True))

    def get_response_js(self, stop: bool) -> str:
        """Return JavaScript that acknowledges the pending frame and, with `stop`, pauses the capture."""
        detail = f"{{detail: {{stop: {str(stop).lower()}}}}}"
        return f"() => {{ window.dispatchEvent(new CustomEvent('{self._name}-response', {detail})); }}"


def decode_webcam_frame(event: gr.EventData) -> Image.Image:
    """Decode the JPEG data URL in a `Webcam` event to an RGB image."""
    return Image.open(io.BytesIO(base64.b64decode(event.frame.partition(",")[2])), formats=["JPEG"]).convert("RGB")
