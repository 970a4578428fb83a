"""The Data tab's right column: the dataset picker and the sections that display the selected dataset."""

from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.browse import get_overview, select_example_thumbnails
from spooflens.app.services.datasets.export import export_skipped
from spooflens.app.services.datasets.import_dataset import reimport_dataset
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.data import audit, browser, deletion, edits, split
from spooflens.app.ui.tabs.data.selection import DatasetIds, DatasetSelection
from spooflens.app.ui.tabs.data.sources import render_import_summary
from spooflens.data_catalog.datasets.records import get_dataset, list_datasets

EXAMPLE_COUNT = 6
EMPTY_MESSAGE = "There are no datasets yet. Import a folder, record one with your webcam, or build the demo data."


def build_dataset_view(context: UiContext) -> None:
    """Build the dataset picker and the view of the selected dataset."""
    context.create_demo_prompt(EMPTY_MESSAGE)
    with gr.Column(visible=False) as view:
        picker = gr.Dropdown([], label="Dataset", allow_custom_value=True)
        context.bind_url_parameter("dataset", picker)
        selection = DatasetSelection(context.workspace, picker, gr.State(None))
        refresh_events = [_register_picker_refresh(context, selection, view).success, picker.input]
        with gr.Tabs(overflow_behavior="wrap") as section_tabs:
            with gr.Tab("Overview", id="overview"):
                summary = create_html_panel(elem_id="data-overview")
                reimport_button = gr.Button("Import again", size="sm", elem_classes="data-action", visible=False)
                with gr.Column() as import_status:
                    reimport_jobs = context.create_job_panel(render_import_summary, "data-reimport-status")
                deletion.build_deletion_section(context, selection)
            with gr.Tab("Browse", id="browse"):
                focus = browser.build_browser_section(context, picker, refresh_events)
            with gr.Tab("Audit", id="audit"):
                audit.build_audit_section(context, selection, refresh_events, focus, section_tabs)
            with gr.Tab("Split", id="split"):
                split.build_split_section(context, selection, refresh_events)
            with gr.Tab("Edits", id="edits"):
                edits.build_edits_section(context, selection, refresh_events)
            with gr.Tab("Skipped", id="skipped"):
                skipped = create_html_panel(elem_id="data-skipped")
                download = gr.Button("Download them all", size="sm", elem_classes="data-action")
        context.bind_url_tabs("part", section_tabs)

    reimported_id: str | None = None  # the dataset of the job in `reimport_jobs`, which all sessions share

    def render_overview(name: str | None) -> Any:
        if not name:
            return "", "", gr.skip(), gr.skip(), gr.skip()
        dataset_overview = get_overview(context.workspace, name)
        examples = {
            c.label: select_example_thumbnails(context.workspace, dataset_overview.dataset, c.label, EXAMPLE_COUNT)
            for c in dataset_overview.counts
        }
        return (
            render_template("tabs/data/overview", overview=dataset_overview, examples=examples),
            render_template("tabs/data/skipped", overview=dataset_overview),
            gr.Button(
                "Import again" if dataset_overview.dataset.complete else "Resume the import",
                visible=dataset_overview.has_source,
            ),
            gr.Button(visible=bool(dataset_overview.skipped)),
            # A running job is visible for every dataset, so that it can be canceled.
            gr.Column(visible=reimport_jobs.is_running or reimported_id == dataset_overview.dataset.id),
        )

    def write_skipped(directory: Path, name: str, dataset_ids: DatasetIds) -> Path:
        return export_skipped(
            context.workspace, selection.resolve_name(name, dataset_ids), directory / "skipped-files.csv"
        )

    def start_import(name: str, dataset_ids: DatasetIds) -> Job:
        nonlocal reimported_id
        name = selection.resolve_name(name, dataset_ids)
        reimported_id = get_dataset(context.workspace, name).id
        return Job(context.workspace, reimport_dataset, name, context.import_directories)

    StaleResponseFilter(summary).on(
        refresh_events, render_overview, picker, [summary, skipped, reimport_button, download, import_status]
    )
    context.connect_explain(summary)
    connect_download(download, write_skipped, selection.inputs)
    reimport_jobs.start_on(
        reimport_button.click, start_import, selection.inputs, title=lambda name, _: f"Import of {name}"
    )
    reimport_jobs.started.change(
        lambda: gr.Column(visible=True) if reimport_jobs.is_running else gr.skip(),
        None,
        import_status,
        **HIDDEN_PROGRESS,
    )


def _register_picker_refresh(context: UiContext, selection: DatasetSelection, view: gr.Column) -> Any:
    def refresh(selected: str | None, previous_ids: DatasetIds) -> tuple:
        """Reload the picker's choices, and select a newly created dataset if there is one."""
        dataset_ids = {dataset.name: dataset.id for dataset in list_datasets(context.workspace)}
        choices = list(dataset_ids)
        new = [name for name in choices if previous_ids is not None and dataset_ids[name] not in previous_ids.values()]
        value = next((name for name in [*reversed(new), selected, *reversed(choices)] if name in choices), None)
        # Writing back an unchanged value would overwrite a selection made during this request.
        update = gr.Dropdown(choices=choices) if value == selected else gr.Dropdown(choices=choices, value=value)
        return update, dataset_ids, gr.Column(visible=bool(choices))

    return context.on_open(refresh, selection.inputs, [*selection.inputs, view])
