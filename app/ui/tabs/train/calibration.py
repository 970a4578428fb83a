"""The section that calibrates a model on a few captures from one camera."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import gradio as gr

from spooflens.app.presentation.changes import render_run_change
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST
from spooflens.app.ui.tabs.train import history
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.models import check_model_name

if TYPE_CHECKING:
    from spooflens.app.services.calibration.result import CalibrationResult

UPLOADS, DATASETS = "Files", "Datasets"


def build_calibration_section(context: UiContext) -> None:
    """Build the form that calibrates a model on uploads or datasets."""
    with gr.Row(equal_height=False):
        with gr.Column(scale=2, min_width=300):
            model = context.create_model_picker("Model to calibrate", url_parameter="calibrate")
            source = gr.Radio([UPLOADS, DATASETS], value=UPLOADS, label="Take the captures from")
            with gr.Row() as uploads:
                live, spoof = (
                    context.create_drop_zone(
                        label=f"{kind.title()} captures", file_count="multiple", height=160, elem_id=f"train-{kind}"
                    )
                    for kind in ("live", "spoof")
                )
            with gr.Row(visible=False) as datasets:
                data = context.create_dataset_picker(
                    "Calibrate on", url_parameter="on", info="Such as a recording from the Data tab."
                )
            name = gr.Textbox(label="Name of the calibrated model")
            button = gr.Button("Calibrate", variant="primary", elem_id="train-calibrate")
            with gr.Accordion("Options", open=False):
                replace = gr.Checkbox(label="Replace the model that has this name")
                trust_labels = gr.Checkbox(label="Go on if the classes look swapped")
                max_apcer_slider = gr.Slider(
                    0, 100, 100, step=0.5, label="Most attacks accepted (%)", info="May raise the threshold."
                )
        with gr.Column(scale=3, min_width=300, elem_id="train-calibration-result"):
            create_html_panel(render_template("tabs/train/help", section="calibrate"))
            jobs = context.create_job_panel(partial(_render_calibration, context), "train-calibration-status")
            history.build_run_history(context, "calibrate")

    def start_job(values: dict) -> Job:
        from spooflens.app.services.calibration.calibrate import calibrate

        uploaded = {"live": values[live], "spoof": values[spoof]}
        captures = uploaded if values[source] == UPLOADS else {"data": values[data]}
        if not all(captures.values()):
            raise SpooflensError("add live and spoof captures, or choose a dataset")
        model_name = check_model_name(context.workspace, values[name] or "", values[replace])
        options = {"model": values[model], "trust_labels": values[trust_labels], "replace": values[replace]}
        max_apcer = None if values[max_apcer_slider] in (None, 100) else values[max_apcer_slider] / 100
        return Job(context.workspace, calibrate, model_name, max_apcer=max_apcer, **captures, **options)

    def format_job_title(base: str, model_name: str, *_: object) -> str:
        return f"{model_name}: {base} calibrated"

    inputs = [model, name, source, live, spoof, data, max_apcer_slider, trust_labels, replace]
    reveal_on([button.click, name.submit], "train-calibration-result")
    for event in (button.click, name.submit):
        jobs.start_on(
            event, lambda *values: start_job(dict(zip(inputs, values, strict=True))), inputs, format_job_title
        )
    source.change(_toggle_source_rows, source, [uploads, datasets], **ALWAYS_LAST)


def _toggle_source_rows(source: str) -> list[gr.Row]:
    return [gr.Row(visible=source == option) for option in (UPLOADS, DATASETS)]


def _render_calibration(context: UiContext, result: "CalibrationResult") -> str:
    skipped = [f"Skipped {Path(file).name}: {reason}" for file, reason in result.skipped]
    return render_run_change(find_run(context.workspace, result.run), skipped)
