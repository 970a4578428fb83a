"""The detail view of one run: threshold slider, error analysis, report and deletion."""

import uuid
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.results.charts import plot_training_losses
from spooflens.app.presentation.results.markup import render_breakdowns, render_run, render_slider, render_worst_errors
from spooflens.app.presentation.results.report import write_report
from spooflens.app.services.evaluation.comparison_report import load_comparison
from spooflens.app.services.evaluation.thresholds import is_adjustable
from spooflens.app.services.results import run_metrics
from spooflens.app.ui.components.context import ExplainRequest, UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.expiry import require_state
from spooflens.app.ui.gradio_compat.html_updates import force_replacement
from spooflens.app.ui.gradio_compat.plot import create_plot
from spooflens.app.ui.gradio_compat.script_input import create_script_input
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.script_loader import load_script
from spooflens.app.ui.tabs.results import decisions
from spooflens.data_catalog.runs.curves import read_training_curves
from spooflens.data_catalog.runs.records import delete_run, find_run

# The ID comes from the title on screen, so that the dialog names the run that is deleted.
CONFIRM_DELETE_JS = """() => {
  const run = document.querySelector("#run-title .run-title")?.dataset.run;
  return run && confirm(`Delete run ${run} with its predictions? Its model and datasets stay.`) ? run : "";
}"""


def build_run_detail(context: UiContext, selected_runs: gr.State, fingerprint: gr.State, refreshed: Any) -> None:
    """Build the detail view of the last of `selected_runs`.

    Args:
        context: The UI context.
        selected_runs: The selected run IDs.
        fingerprint: Changes when the selected runs must be rendered again.
        refreshed: The event after which samples may have been relabeled or deleted.
    """
    workspace = context.workspace
    displayed_run = gr.State(None)  # the buttons act on it; it lags `selected_runs` during rendering
    title = create_html_panel(elem_id="run-title")
    slider = gr.HTML(
        js_on_load=load_script("presentation/results/slider"), apply_default_css=False, elem_id="run-threshold"
    )
    threshold_section = decisions.build_threshold_form(context, displayed_run, fingerprint)
    _build_error_analysis(context, selected_runs, fingerprint, slider, refreshed)
    release_section = decisions.build_release_check_form(context, displayed_run, fingerprint)
    losses = create_plot(elem_id="run-losses")
    actions = _build_actions(context, displayed_run)

    def render_detail(ids: list[int]) -> list:
        if not run_metrics.filter_existing_runs(workspace, ids[-1:]):
            return [None, "", "", "", *(gr.update(visible=False) for _ in range(3))]
        run = find_run(workspace, ids[-1])
        sweep, curves = run_metrics.sweep_thresholds(workspace, run.id), read_training_curves(workspace, run.id)
        slider_markup = force_replacement(render_slider(run.id, sweep)) if sweep else ""
        visibility = (bool(sweep) and is_adjustable(run), bool(sweep) and run_metrics.can_gate(run), True)
        chart_json = plot_training_losses(curves).to_json() if len(curves) else ""
        heading = render_run(run, load_comparison(workspace, run))
        return [run.id, heading, slider_markup, chart_json, *(gr.update(visible=visible) for visible in visibility)]

    StaleResponseFilter(title).on(
        [fingerprint.change],
        render_detail,
        selected_runs,
        [displayed_run, title, slider, losses, threshold_section, release_section, actions],
    )


def _build_error_analysis(
    context: UiContext, selected_runs: gr.State, fingerprint: gr.State, slider: gr.HTML, refreshed: Any
) -> None:
    errors, breakdowns, slider_thresholds = (
        create_html_panel(elem_id="run-errors"),
        create_html_panel(elem_id="run-breakdowns"),
        gr.State({}),
    )

    def render_analysis(ids: list[int], thresholds: dict[int, float]) -> tuple:
        if not ids:
            return "", ""
        analysis = run_metrics.analyze_errors(context.workspace, ids[-1], thresholds.get(ids[-1]))
        return render_worst_errors(analysis, clickable=True), render_breakdowns(analysis)

    def on_slider_change(ids: list[int], thresholds: dict[int, float], event: gr.EventData) -> tuple:
        thresholds[int(event.run)] = float(event.threshold)  # in place, so that a concurrent redraw sees it
        return render_analysis(ids, thresholds)

    def reset_and_render(ids: list[int], thresholds: dict[int, float]) -> tuple:
        thresholds.clear()
        return render_analysis(ids, thresholds)

    def build_explain_request(event: gr.EventData) -> ExplainRequest:
        run, sample, position = map(int, event.pick.split())
        model, step = run_metrics.resolve_prediction_model(context.workspace, run, position)
        return ExplainRequest(sample, model) if step is None else ExplainRequest(sample, model, run, step)

    response_filter, inputs, outputs = (
        StaleResponseFilter(errors),
        [selected_runs, slider_thresholds],
        [errors, breakdowns],
    )
    response_filter.on([fingerprint.change], reset_and_render, inputs, outputs)
    response_filter.on([refreshed], render_analysis, inputs, outputs)
    response_filter.on([slider.select], on_slider_change, inputs, outputs, trigger_mode="always_last")
    errors.select(handle_errors(build_explain_request), None, context.explain_request, **HIDDEN_PROGRESS)


def _build_actions(context: UiContext, displayed_run: gr.State) -> gr.Row:
    with gr.Row(visible=False, equal_height=True) as row:
        report = gr.Button("Download report")
        faces = gr.Checkbox(label="With the faces of the worst errors", container=False)
        delete = gr.Button("Delete run")

    def write_run_report(directory: Path, run: int, with_faces: bool) -> Path:
        return write_report(context.workspace, require_state(run), directory / f"spooflens-run-{run}.html", with_faces)

    def delete_confirmed_run(confirmed_run: str) -> Any:
        if not confirmed_run:
            return gr.skip()
        delete_run(context.workspace, int(confirmed_run))
        return uuid.uuid4().hex

    connect_download(report, write_run_report, [displayed_run, faces])
    delete.click(
        handle_errors(delete_confirmed_run),
        create_script_input(),
        context.workspace_changed,
        js=CONFIRM_DELETE_JS,
        **HIDDEN_PROGRESS,
    )
    return row
