"""The Edits section: the edit history with undo buttons, and the CSV export."""

import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.edit_labels import describe_changes, get_edit_history, undo_edit
from spooflens.app.services.datasets.export import export_list
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.data.selection import DatasetIds, DatasetSelection


def build_edits_section(context: UiContext, selection: DatasetSelection, refresh_events: Sequence[Any]) -> None:
    """Build the edit history of the selected dataset and its CSV download."""
    history = create_html_panel(elem_id="data-edits")
    download = gr.Button("Download the dataset as a CSV list", size="sm", elem_classes="data-action")

    def render_history(name: str | None) -> str:
        edits = get_edit_history(context.workspace, name) if name else []
        return render_template("tabs/data/edits", edits=edits, name=name, describe=describe_changes)

    def undo(name: str, dataset_ids: DatasetIds, event: gr.EventData) -> str:
        undo_edit(context.workspace, selection.resolve_name(name, dataset_ids), int(event.pick))
        return uuid.uuid4().hex

    def write_list(directory: Path, name: str, dataset_ids: DatasetIds) -> Path:
        return export_list(context.workspace, selection.resolve_name(name, dataset_ids), directory / "dataset.csv")

    StaleResponseFilter(history).on(refresh_events, render_history, selection.picker, [history])
    history.select(handle_errors(undo), selection.inputs, context.workspace_changed, **HIDDEN_PROGRESS)
    connect_download(download, write_list, selection.inputs)
