"""The Compare section of the Results tab: several models on several datasets."""

from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_notice
from spooflens.app.presentation.results.markup import MAX_DISAGREEMENTS, render_disagreements, render_run
from spooflens.app.presentation.results.report import write_report
from spooflens.app.services.evaluation.comparison_report import find_deleted_runs, find_disagreements, load_comparison
from spooflens.app.services.formatting import format_cell
from spooflens.app.services.jobs import Job
from spooflens.app.services.results.run_metrics import filter_existing_runs, get_model_name, load_face_crops
from spooflens.app.ui.components.context import ExplainRequest, UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.expiry import require_state
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.results.forms import NO_DATA_MESSAGE, create_split_picker, parse_run_id
from spooflens.data_catalog.runs.records import find_run, list_runs
from spooflens.data_catalog.storage.models import list_model_names

EMPTY_MESSAGE = "Choose models and datasets, and press Compare. The Train tab makes models, and adds your own."


def build_comparison_section(context: UiContext) -> None:
    """Build the form that compares models, and the view of stored comparisons."""
    context.create_demo_prompt(NO_DATA_MESSAGE)
    _build_form(context)
    workspace, newest, displayed_run = context.workspace, gr.State(None), gr.State(None)
    picker = gr.Dropdown([], label="Comparison", allow_custom_value=True, visible=False)
    table, faces = create_html_panel(elem_id="comparison"), create_html_panel(elem_id="comparison-faces")
    with gr.Row(visible=False, equal_height=True) as actions:
        download = gr.Button("Download the comparison")
        with_faces = gr.Checkbox(label="With the faces on which they disagree", container=False)

    def refresh_picker(selected: Any, last_seen_run: int | None) -> tuple:
        """Update the choices, and select a comparison that has finished since `last_seen_run`."""
        runs = {run.id: run for run in list_runs(workspace, "compare") if run.status == "finished"}
        latest = max(runs, default=0)
        should_keep = selected in runs and (last_seen_run is None or latest <= last_seen_run)
        titles = [
            (f"Run {n}: {format_cell(run.settings['models'])} on {format_cell(run.datasets)}", n)
            for n, run in runs.items()
        ]
        value: dict[str, Any] = {} if should_keep else {"value": latest or None}
        return gr.update(choices=titles, visible=bool(runs), **value), latest

    def render_comparison(run_id: Any) -> tuple:
        exists = isinstance(run_id, int) and filter_existing_runs(workspace, [run_id])
        if not (exists and (comparison := load_comparison(workspace, run := find_run(workspace, run_id)))):
            return render_notice(EMPTY_MESSAGE), "", gr.Row(visible=False), None
        total, files = find_disagreements(workspace, comparison, MAX_DISAGREEMENTS)
        disagreements_markup = ""
        if len(comparison.models) > 1:
            deleted = find_deleted_runs(workspace, comparison)
            disagreements_markup = render_disagreements(
                total, files, deleted, load_face_crops(workspace, files), clickable=True
            )
        return render_run(run, comparison), disagreements_markup, gr.Row(visible=True), run.id

    def build_explain_request(event: gr.EventData) -> ExplainRequest:
        run, sample = map(int, event.pick.split())
        return ExplainRequest(sample, get_model_name(workspace, run))

    def write_comparison_report(directory: Path, run: int, include_faces: bool) -> Path:
        return write_report(
            workspace, require_state(run), directory / f"spooflens-comparison-{run}.html", include_faces
        )

    context.bind_url_parameter("comparison", picker, parse=parse_run_id)
    refreshed = context.on_open(refresh_picker, [picker, newest], [picker, newest])
    StaleResponseFilter(table).on(
        [refreshed.success, picker.input], render_comparison, picker, [table, faces, actions, displayed_run]
    )
    faces.select(handle_errors(build_explain_request), None, context.explain_request, **HIDDEN_PROGRESS)
    connect_download(download, write_comparison_report, [displayed_run, with_faces])


def _build_form(context: UiContext) -> None:
    with gr.Row(equal_height=True):
        models = gr.Dropdown(
            [], value=[], label="Models", multiselect=True, allow_custom_value=True, scale=3, min_width=240
        )
        datasets = context.create_dataset_picker("Compare on", url_parameter="data", scale=3, min_width=240)
        split_picker = create_split_picker()
        button = gr.Button("Compare", variant="primary", scale=1, elem_classes="beside-fields")
    jobs = context.create_job_panel(
        lambda result: render_notice(f"Run {result.run} is finished.", "success"), "comparison-job"
    )

    def refresh_models(selected: list[str]) -> gr.Dropdown:
        names = list_model_names(context.workspace)
        retained = [name for name in selected if name in names] or list(dict.fromkeys([names[0], names[-1]]))
        return gr.Dropdown(choices=names) if retained == selected else gr.Dropdown(choices=names, value=retained)

    def create_job(names: list[str], data: list[str], split: str) -> Job:
        from spooflens.app.services.evaluation.compare_models import compare

        return Job(context.workspace, compare, names, data, split=split or None)

    def format_job_title(names: list[str], data: list[str], split: str) -> str:
        return f"Comparing {format_cell(names)} on {format_cell(data)}"

    context.bind_url_parameter("models", models)
    context.register_refresh(models, refresh_models)
    jobs.start_on(button.click, create_job, [models, datasets, split_picker], format_job_title, supersede=True)
