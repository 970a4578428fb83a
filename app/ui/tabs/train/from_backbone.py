"""The section that trains a network from its backbone and plots the training curves."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gradio as gr

from spooflens.app.presentation.chart_utils import create_chart
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.jobs import Job
from spooflens.app.services.training.latest_run import TrainingStatus, get_latest_training, is_resumable
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.components.job_panel import JobPanel
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST
from spooflens.app.ui.gradio_compat.plot import create_plot
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.train.settings import SettingControls
from spooflens.core.checkpoints.architectures import ARCHITECTURES
from spooflens.core.training.config import resolve_preset
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.storage.models import check_model_name

if TYPE_CHECKING:
    from spooflens.app.services.training.trainer import TrainingResult

PRESET_TITLES = [("Quick: minutes on a CPU", "quick"), ("Paper: needs a GPU", "paper")]
POLL_INTERVAL_SECONDS = 3
LEARNING_RATE_CURVE = "learning_rate"
DASHES = {"matching": "dash"}


def build_from_backbone_section(context: UiContext) -> None:
    """Build the form that trains a new model from a backbone."""
    with gr.Row(equal_height=False):
        with gr.Column(scale=2, min_width=300):
            data = context.create_dataset_picker("Train on", url_parameter="train-on", info="Test splits are left out.")
            name = gr.Textbox(label="Name of the new model")
            arch = gr.Dropdown([(kind.title, key) for key, kind in ARCHITECTURES.items()], label="Architecture")
            preset = gr.Radio(
                PRESET_TITLES, value="quick", label="Preset", info="A new preset or architecture resets the settings."
            )
            button = gr.Button("Train", variant="primary", elem_id="train-start")
            replace = gr.Checkbox(label="Replace the model that has this name")
            settings = SettingControls()
        with gr.Column(scale=3, min_width=300, elem_id="train-result"):
            jobs = context.create_job_panel(_render_training_result, "train-status")
            _build_training_monitor(context, jobs)

    def start_job(names: list[str], model_name: str, arch: str, preset: str, replace: bool, *values: Any) -> Job:
        from spooflens.app.services.training.trainer import train

        changes = settings.parse_values(values) | {"arch": arch, "preset": preset}
        find_datasets(context.workspace, names)  # validate before spawning the job's process
        model_name = check_model_name(context.workspace, model_name or "", replace)
        resolve_preset(**changes)
        return Job(context.workspace, train, names, model_name, replace=replace, **changes)

    controls = list(settings.controls.values())
    gr.on([preset.change, arch.change], settings.get_default_updates, [preset, arch], controls, **ALWAYS_LAST)
    reveal_on([button.click], "train-result")
    jobs.start_on(
        button.click, start_job, [data, name, arch, preset, replace, *controls], lambda _, model_name, *__: model_name
    )


def _render_training_result(training: "TrainingResult") -> str:
    return render_notice(" ".join(training.messages), "success")


def _build_training_monitor(context: UiContext, jobs: JobPanel) -> None:
    """Build the status and curves of the workspace's latest training run, whichever interface started it."""
    caption = create_html_panel(elem_id="train-run")
    losses, rate = create_plot(elem_id="train-losses"), create_plot(elem_id="train-rate")

    def poll_training() -> Iterator[tuple]:
        while True:
            has_job, status = jobs.is_running, get_latest_training(context.workspace)
            running = bool(status and status.run.status == "running")
            if has_job and not running:  # the job has not started its run yet, or is exiting
                status = None
            charts = _plot_training_curves(status) if status and len(status.curves) else ("", "")
            text = render_template("tabs/train/run", run=status and status.run, resumable=status and status.resumable)
            yield text if status or not has_job else "", *charts
            if not (has_job or running):
                return
            time.sleep(POLL_INTERVAL_SECONDS)

    def resume_job(run: str) -> Job:
        from spooflens.app.services.training.trainer import resume_training

        if not is_resumable(context.workspace, find_run(context.workspace, int(run))):
            raise SpooflensError(f"run {run} has no checkpoint to resume from; it may have been resumed already")
        return Job(context.workspace, resume_training, int(run))

    response_filter, outputs = StaleResponseFilter(), [caption, losses, rate]
    context.on_open(response_filter.wrap(poll_training, outputs), [], outputs, concurrency_limit=None)
    response_filter.on([jobs.started.change], poll_training, None, outputs, concurrency_limit=None)
    jobs.start_on_pick(caption, resume_job)


def _plot_training_curves(status: TrainingStatus) -> tuple[str, str]:
    losses, rate = create_chart("Loss", "step", height=320), create_chart("Learning rate", "step", height=180)
    for name, curve in status.curves.groupby("name"):
        points = {"x": curve["step"].tolist(), "y": curve["value"].tolist(), "mode": "lines"}
        (rate if name == LEARNING_RATE_CURVE else losses).add_scatter(
            name=name, line_dash=DASHES.get(str(name), "solid"), **points
        )
    for figure in (losses, rate):
        figure.update_yaxes(rangemode="tozero")
    return losses.update_layout(showlegend=True).to_json(), rate.update_yaxes(exponentformat="e").to_json()
