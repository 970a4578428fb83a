"""The Delete button, with a confirmation that lists what else is deleted."""

import html
import uuid

import gradio as gr

from spooflens.app.presentation.markup import render_notice
from spooflens.app.services.datasets.browse import get_dataset_name, get_deletion_warnings, remove_dataset
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.tabs.data.selection import DatasetIds, DatasetSelection
from spooflens.data_catalog.datasets.records import get_dataset


def build_deletion_section(context: UiContext, selection: DatasetSelection) -> None:
    """Build the button that deletes the selected dataset, and its confirmation prompt."""
    delete_button = gr.Button("Delete this dataset…", size="sm", elem_classes="data-action")
    with gr.Column(visible=False) as confirmation:
        warning = create_html_panel()
        with gr.Row():
            confirm = gr.Button("Delete", size="sm", min_width=100, elem_id="data-confirm")
            cancel = gr.Button("Keep it", size="sm", min_width=100)
    dataset_id = gr.State("")  # the dataset in the confirmation, even if the selection has changed since

    def show_confirmation(name: str, dataset_ids: DatasetIds) -> tuple:
        name = selection.resolve_name(name, dataset_ids)
        text = (
            f"Delete {name} with its crops, edits, features and maps? Files that you imported from a path stay where "
            "they are; an upload or a recording is gone for good. Models and past error rates stay."
        )
        text = " ".join([text, *get_deletion_warnings(context.workspace, name)])
        return (
            gr.Button(visible=False),
            gr.Column(visible=True),
            render_notice(text, "error"),
            get_dataset(context.workspace, name).id,
        )

    def delete(confirmed_id: str) -> str:
        for message in remove_dataset(context.workspace, get_dataset_name(context.workspace, confirmed_id)):
            gr.Info(html.escape(message))
        return uuid.uuid4().hex

    delete_button.click(
        handle_errors(show_confirmation),
        selection.inputs,
        [delete_button, confirmation, warning, dataset_id],
        **HIDDEN_PROGRESS,
    )
    confirm.click(handle_errors(delete), dataset_id, context.workspace_changed, **HIDDEN_PROGRESS)
    close_events = [confirm.click, cancel.click, selection.picker.change]
    gr.on(
        close_events,
        lambda: (gr.Button(visible=True), gr.Column(visible=False)),
        None,
        [delete_button, confirmation],
        **HIDDEN_PROGRESS,
    )
