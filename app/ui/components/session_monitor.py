"""A banner for a page whose server-side session is gone.

Gradio loses every `gr.State` when the server restarts, and an hour after a page's heartbeat connection drops. The page
still shows its results then, but its requests get the states' defaults.
"""

from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.script_loader import load_script


def build_session_monitor(blocks: gr.Blocks) -> None:
    """Check the session in the request that `late_responses.js` sends after each burst of the page's requests."""
    banner = create_html_panel(elem_id="session-expired")
    browser_marker = gr.HTML(
        "", html_template="", js_on_load=load_script("gradio_compat/late_responses"), visible="hidden"
    )
    # States expire in the order in which they were written, so one that is written on load expires first.
    server_marker = gr.State("")
    markers = [browser_marker, server_marker]

    def check_session(in_browser: str, on_server: str) -> Any:
        return render_template("components/session_expired") if in_browser and not on_server else gr.skip()

    blocks.load(lambda: ("open", "open"), None, markers, **HIDDEN_PROGRESS)
    browser_marker.input(check_session, markers, banner, trigger_mode="multiple", **HIDDEN_PROGRESS)
