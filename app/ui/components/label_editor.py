"""The toolbar that edits the labels of the selected faces in any tab.

A tab only renders checkboxes, with the macros in templates/face.html.
"""

import json
import uuid
from typing import Any

import gradio as gr

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.edit_labels import edit_samples
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.script_loader import load_script
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.edits import remove_edit
from spooflens.data_catalog.importers.label_vocabulary import ATTACKS


def build_label_editor(context: UiContext) -> None:
    """Build the toolbar, and connect its edit and undo actions."""
    editor = gr.HTML(
        "",
        html_template=render_template("components/label_editor", attacks=dict.fromkeys(ATTACKS.values())),
        js_on_load=load_script("components/label_editor"),
        visible="hidden",
    )

    def apply_edit(event: gr.EventData) -> tuple[str, Any]:
        try:
            if edit_id := getattr(event, "undo", None):
                remove_edit(context.workspace, int(edit_id))
                return _encode_response(f"Edit {edit_id} is undone."), uuid.uuid4().hex
            result = edit_samples(context.workspace, list(map(int, event.samples)), **event.changes)
        except (SpooflensError, OSError) as error:
            message = format_ui_error(error)
            return _encode_response(f"{message[0].upper()}{message[1:]}.", failed=True), gr.skip()
        return _encode_response(result.message, result.edit), uuid.uuid4().hex

    editor.submit(
        apply_edit,
        None,
        [editor, context.workspace_changed],
        trigger_mode="multiple",
        concurrency_limit=1,
        **HIDDEN_PROGRESS,
    )


def _encode_response(text: str, edit: int | None = None, failed: bool = False) -> str:
    """Encode a response as JSON, with a nonce so that a repeated response still triggers the browser's watcher."""
    return json.dumps({"text": text, "edit": edit, "failed": failed, "nonce": uuid.uuid4().hex})
