"""The forms that act on a run: saving a model with a new threshold, and the release check."""

import uuid
from typing import Any

import gradio as gr

from spooflens.app.presentation.glossary import TERMS
from spooflens.app.presentation.results.markup import render_release_check, render_threshold_result
from spooflens.app.services.evaluation.thresholds import resolve_run_inputs, save_run_threshold, set_threshold
from spooflens.app.services.jobs import Job
from spooflens.app.services.results import run_metrics
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.expiry import require_state
from spooflens.app.ui.gradio_compat.script_input import create_script_input
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.results.forms import create_split_picker
from spooflens.core.utils.errors import UsageError

# The run and threshold come from the slider itself, so that the saved values are those on screen.
READ_SLIDER_JS = """(sliderValue, ...rest) => {
  const card = document.querySelector("#run-threshold .threshold");
  return [`${card.dataset.run} ${JSON.parse(card.dataset.stops)[card.querySelector("input").value].value}`, ...rest];
}"""


def build_threshold_form(context: UiContext, displayed_run: gr.State, fingerprint: gr.State) -> gr.Column:
    """Build the form that saves the displayed run's model with another threshold."""
    with gr.Column(visible=False) as form:
        with gr.Row(equal_height=True):
            name = gr.Textbox("", label="Name of the new model", max_lines=1, scale=3, min_width=200)
            replace = gr.Checkbox(label="Replace", scale=1, min_width=130)
            save = gr.Button("Save the slider's threshold", scale=2, elem_classes="beside-fields")
        saved, slider_value = create_html_panel(elem_id="threshold-saved"), create_script_input()
        with gr.Accordion("Or choose the threshold for a wanted rate", open=False):
            _build_target_rate_form(context, displayed_run, name, replace)

    def save_slider_threshold(slider_value: str, name: str, replace: bool) -> tuple[str, str]:
        run, threshold = slider_value.split()
        result = save_run_threshold(context.workspace, int(run), float(threshold), name, replace)
        return render_threshold_result(result), uuid.uuid4().hex

    response_filter = StaleResponseFilter(saved)
    response_filter.on(
        [save.click],
        save_slider_threshold,
        [slider_value, name, replace],
        [saved, context.workspace_changed],
        js=READ_SLIDER_JS,
        trigger_mode="once",
    )
    response_filter.on([fingerprint.change], lambda: "", None, [saved])
    return form


def _build_target_rate_form(
    context: UiContext, displayed_run: gr.State, name: gr.Textbox, replace: gr.Checkbox
) -> None:
    with gr.Row(equal_height=True):
        rates = [("attacks accepted", "max_apcer"), ("live faces rejected", "max_bpcer")]
        rate = gr.Dropdown(rates, value="max_apcer", label="Wanted rate", filterable=False, scale=2, min_width=180)
        limit_percent = gr.Number(1, label="At most, in %", scale=1, min_width=120)
        split_picker = create_split_picker("Chosen on the part", "dev, or all but test")
        button = gr.Button("Choose and save", scale=1, elem_classes="beside-fields")
    jobs = context.create_job_panel(render_threshold_result, "threshold-job")

    def create_job(run: int, name: str, replace: bool, rate: str, limit_percent: float | None, split: str) -> Job:
        if limit_percent is None:
            raise UsageError("fill in “At most, in %”")
        model, datasets = resolve_run_inputs(context.workspace, require_state(run))
        options: dict[str, Any] = {rate: limit_percent / 100, "split": split or None, "replace": replace}
        return Job(context.workspace, set_threshold, name, model=model, data=datasets, **options)

    inputs = [displayed_run, name, replace, rate, limit_percent, split_picker]
    jobs.start_on(
        button.click, create_job, inputs, lambda run, *_: f"A threshold for the model and datasets of run {run}"
    )


def build_release_check_form(context: UiContext, displayed_run: gr.State, fingerprint: gr.State) -> gr.Accordion:
    """Build the form that checks the displayed run against error rate limits."""
    with gr.Accordion("Release gate: is the run's threshold good enough?", open=False, visible=False) as form:
        with gr.Row(equal_height=True):
            limits = [
                gr.Number(value, label=f"{rate} at most, in %", info=TERMS[rate], scale=2, min_width=200)
                for rate, value in (("APCER", 5), ("BPCER", 10))
            ]
            button = gr.Button("Check", scale=1, elem_classes="beside-fields")
        verdict = create_html_panel(elem_id="run-gate")

    def check_limits(run: int, apcer: float | None, bpcer: float | None) -> str:
        limit_by_rate = {rate: limit for rate, limit in (("apcer", apcer), ("bpcer", bpcer)) if limit is not None}
        if not limit_by_rate or not all(0 <= limit <= 100 for limit in limit_by_rate.values()):
            raise UsageError("give a limit from 0 to 100")
        require = ",".join(f"{rate}<={limit:f}%" for rate, limit in limit_by_rate.items())
        return render_release_check(run, run_metrics.check_run_release(context.workspace, require_state(run), require))

    response_filter = StaleResponseFilter(verdict)
    response_filter.on([button.click], check_limits, [displayed_run, *limits], [verdict])
    response_filter.on([fingerprint.change, *(limit.input for limit in limits)], lambda: "", None, [verdict])
    return form
