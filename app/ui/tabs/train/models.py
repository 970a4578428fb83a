"""The section that lists, downloads, exports, renames and deletes models."""

import tempfile
import uuid
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder

from spooflens.app.presentation.changes import render_run_change
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.calibration.runs import find_calibration_run
from spooflens.app.services.jobs import Job
from spooflens.app.services.models.files import build_file_name, copy_model, list_models
from spooflens.app.ui.components.confirmation import connect_with_confirmation
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST, HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.core.checkpoints.pretrained import PRETRAINED_MODELS, STARTER
from spooflens.data_catalog.storage.models import delete_model, find_model, list_model_names, rename_model


def build_models_section(context: UiContext) -> None:
    """Build the model table and the controls for the selected model."""
    table = create_html_panel(elem_id="train-models")
    with gr.Column(elem_classes="train-selected"):
        model_picker = context.create_model_picker("Chosen model", url_parameter="chosen")
        _build_download_controls(context, model_picker)
        _build_edit_controls(context, model_picker)
        change = create_html_panel(elem_id="train-model-change")

    def render_model_list(name: str) -> tuple[str, str]:
        models = list_models(context.workspace)
        run = find_calibration_run(context.workspace, name) if name in [model.name for model in models] else None
        model_table = render_template("tabs/train/models", models=models, selected=name)
        return model_table, render_run_change(run) if run else ""

    def get_picked_name(event: gr.EventData) -> str:
        return event.pick

    response_filter = StaleResponseFilter()
    context.on_open(response_filter.wrap(render_model_list, [table, change]), [model_picker], [table, change])
    response_filter.on([model_picker.change], render_model_list, model_picker, [table, change])
    table.select(get_picked_name, None, model_picker, **HIDDEN_PROGRESS)


def _build_download_controls(context: UiContext, model_picker: gr.Dropdown) -> None:
    requested: list[Path] = []
    exported: list[Path] = []

    def start_export(name: str) -> Job:
        from spooflens.app.services.models.export import export_model

        find_model(context.workspace, name)
        exported.clear()
        output_path = Path(tempfile.mkdtemp(dir=get_upload_folder()), build_file_name(name, ".onnx"))
        requested[:] = [output_path]
        # The file holds no face, and its link stays on the page until the next export.
        context.uploads.keep_while(lambda: output_path in requested, [output_path])
        return Job(context.workspace, export_model, name, output_path)

    def render_export_result(file: Path) -> str:
        exported[:] = [file]
        return render_notice(f"{file.name} is ready to download.", "success")

    def show_exported_file() -> gr.File:
        files = [str(file) for file in exported if file.exists()]
        return gr.File(files[0], visible=True) if files else gr.File(None, visible=False)

    with gr.Row():
        download, onnx = gr.Button("Download"), gr.Button("Export to ONNX")
    connect_download(download, lambda directory, name: copy_model(context.workspace, name, directory), [model_picker])
    jobs = context.create_job_panel(render_export_result, "train-export-status")
    result = gr.File(label="ONNX model", visible=False, interactive=False, elem_id="train-onnx")
    jobs.start_on(onnx.click, start_export, [model_picker], lambda name: f"Export of {name}")
    jobs.finished.change(show_exported_file, None, result, **HIDDEN_PROGRESS)


def _build_edit_controls(context: UiContext, model_picker: gr.Dropdown) -> None:
    with gr.Row(equal_height=True, visible=False) as edit_row:
        new_name = gr.Textbox(label="New name", placeholder="New name", container=False, scale=2)
        rename, delete = gr.Button("Rename", min_width=100), gr.Button("Delete", min_width=100)

    def select_model(name: str) -> tuple:
        return gr.Dropdown(choices=list_model_names(context.workspace), value=name), "", uuid.uuid4().hex

    def handle_rename(name: str, model_name: str) -> tuple:
        rename_model(context.workspace, name, model_name or "")
        return select_model(model_name.strip())

    def handle_delete(name: str) -> tuple:
        delete_model(context.workspace, name)
        return select_model(STARTER)

    def toggle_edit_row(name: str) -> gr.Row:
        return gr.Row(visible=name not in PRETRAINED_MODELS)

    outputs = [model_picker, new_name, context.workspace_changed]
    gr.on(
        [rename.click, new_name.submit],
        handle_errors(handle_rename),
        [model_picker, new_name],
        outputs,
        **HIDDEN_PROGRESS,
    )
    connect_with_confirmation(delete, "Delete the model “{0}” for good?", handle_delete, [model_picker], outputs)
    model_picker.change(toggle_edit_row, model_picker, edit_row, **ALWAYS_LAST)
    context.on_open(toggle_edit_row, [model_picker], [edit_row])
