"""The Import and Demo sections of the Data tab."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.glossary import TERMS
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.datasets.import_dataset import ImportSummary, import_dataset, import_upload
from spooflens.app.services.datasets.preview import ImportPreview, import_or_preview, preview_import
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.core.media.boxes import DEFAULT_MARGIN
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.importers.formats.registry import DATASET_FORMATS


def render_import_summary(summary: ImportSummary) -> str:
    """Return the success notice of a finished import."""
    skipped = summary.overview.skipped_total
    return render_notice(summary.message + (f" Skipped: {skipped:,}." if skipped else ""), "success")


def build_import_section(context: UiContext) -> None:
    """Build the form that imports a dataset from a path or an upload."""
    create_html_panel(render_template("tabs/data/help"))
    path = gr.Textbox(
        "", label="Folder, .zip or .csv list", placeholder="A path on the machine that runs spooflens", max_lines=1
    )
    upload = gr.File(label="Or upload a .zip", file_types=[".zip"], height=130, elem_id="data-upload")
    name = gr.Textbox("", label="Dataset name", placeholder="The folder's name, if left empty")
    with gr.Accordion("Options", open=False):
        layouts = [("Recognise it", ""), *((layout.title, layout.name) for layout in DATASET_FORMATS.values())]
        options = {
            "layout": gr.Dropdown(layouts, value="", label="Layout"),
            "live_label": gr.Textbox(
                "", label="Live label", info="For labels such as 0 and 1: the one that means live."
            ),
            "domain": gr.Textbox("", label="Only this domain", info="Such as oulu, in FLIP's lists."),
            "frames": gr.Number(
                None, label="Frames per video", precision=0, info="Chosen by its length, if left empty."
            ),
            "margin": gr.Number(DEFAULT_MARGIN, label="Crop margin", step=0.1, info=TERMS["margin"]),
            "cropped": gr.Checkbox(label="The pictures are face crops already"),
            "replace": gr.Checkbox(label="Replace the dataset that has this name"),
        }
    with gr.Row():
        preview_button = gr.Button("Preview", elem_id="data-preview")
        import_button = gr.Button("Import", variant="primary", elem_id="data-import")
    requests: dict[str, Any] = {}  # the most recently started request, and the most recently previewed one

    def render_result(result: ImportSummary | ImportPreview) -> str:
        if isinstance(result, ImportSummary):
            return render_import_summary(result)
        requests["previewed"] = requests["started"]
        return render_template("tabs/data/preview", preview=result)

    jobs = context.create_job_panel(render_result, "data-import-status")

    def start_job(preview_only: bool, path_text: str, archive: str | None, dataset_name: str, *values: object) -> Job:
        if path_text.strip() and archive:
            raise SpooflensError("give a path or an upload, not both")
        import_options = {option: value for option, value in zip(options, values, strict=True) if value}
        replace = import_options.pop("replace", False)
        source = Path(archive) if archive else context.resolve_import_path(path_text)
        requests["started"] = (source, import_options)

        def create_job(function: Callable[..., Any], *arguments: Any, **kwargs: Any) -> Job:
            return Job(
                context.workspace, function, *arguments, within=context.import_directories, **import_options, **kwargs
            )

        if preview_only:
            return create_job(preview_import, source)
        dataset_name = dataset_name.strip() or (source.name if source.is_dir() else source.stem)
        import_function: Callable[..., Any] = import_upload if archive else import_dataset
        if requests.get("previewed") == requests["started"]:
            return create_job(import_function, source, dataset_name, replace=replace)
        return create_job(import_or_preview, import_function, source, dataset_name, replace=replace)

    inputs = [path, upload, name, *options.values()]
    jobs.start_on(preview_button.click, partial(start_job, True), inputs, title=partial(_format_job_title, "Preview"))
    for event in (import_button.click, path.submit, name.submit):
        jobs.start_on(event, partial(start_job, False), inputs, title=partial(_format_job_title, "Import"))
    uploaded = gr.State("")
    upload.upload(lambda archive: ("", archive), upload, [path, uploaded], **HIDDEN_PROGRESS)
    jobs.finished.change(
        lambda archive: gr.skip() if Path(archive).is_file() else None, uploaded, upload, **HIDDEN_PROGRESS
    )


def _format_job_title(action: str, path_text: str, archive: str | None, *_: object) -> str:
    return f"{action} of {Path(archive or path_text.strip()).name}"


def build_demo_section(context: UiContext) -> None:
    """Build the buttons that create the demo datasets."""
    from spooflens.app.services.datasets.demo import build_demo, build_london_demo

    create_html_panel(render_template("tabs/data/demos", london=False))
    demo_button = gr.Button("Build the demo data", variant="primary")
    create_html_panel(render_template("tabs/data/demos", london=True))
    directory = gr.Textbox("", label="Folder with the London set", placeholder="Downloaded, if left empty")
    london_button = gr.Button("Build the London demo")
    jobs = context.create_job_panel(lambda _: render_notice("The demo data is ready.", "success"), "data-demo-status")
    jobs.start_on(demo_button.click, lambda: Job(context.workspace, build_demo))
    jobs.start_on(
        london_button.click,
        lambda path_text: Job(
            context.workspace, build_london_demo, context.resolve_import_path(path_text) if path_text.strip() else None
        ),
        [directory],
    )
