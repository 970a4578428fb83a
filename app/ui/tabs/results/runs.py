"""The Runs section of the Results tab: the run list, and charts of the selected runs."""

from functools import partial
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.presentation.results.charts import RADAR_RATES, plot_det, plot_radars, plot_roc
from spooflens.app.presentation.results.markup import render_run_results
from spooflens.app.presentation.results.messages import describe_error_rates, get_leakage_label
from spooflens.app.services.formatting import format_cell
from spooflens.app.services.jobs import Job
from spooflens.app.services.results import run_metrics
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.plot import create_plot
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.results import detail
from spooflens.app.ui.tabs.results.forms import NO_DATA_MESSAGE, create_split_picker, parse_run_id
from spooflens.data_catalog.runs.results import list_run_kinds
from spooflens.data_catalog.storage.workspace import Workspace

ANY_KIND = "all but imports"
EMPTY_MESSAGE = "There are no runs yet. Evaluate a model above, train one, or adapt one in the Stream tab."
NO_MATCH_MESSAGE = "No run matches. Clear “Search runs”, or choose another kind."


def build_runs_section(context: UiContext) -> None:
    """Build the evaluation form, the run list and the results of the selected runs."""
    context.create_demo_prompt(NO_DATA_MESSAGE)
    _build_evaluation_form(context)
    selected_runs, fingerprint = gr.State([]), gr.State("")
    refreshed = _build_run_list(context, selected_runs, fingerprint)
    _build_run_comparison(context.workspace, selected_runs, fingerprint)
    detail.build_run_detail(context, selected_runs, fingerprint, refreshed)


def _build_evaluation_form(context: UiContext) -> None:
    with gr.Row(equal_height=True):
        model = context.create_model_picker("Evaluate a model", scale=2, min_width=200)
        datasets = context.create_dataset_picker("On datasets", scale=3, min_width=240)
        split_picker = create_split_picker()
        button = gr.Button("Evaluate", variant="primary", scale=1, elem_classes="beside-fields")
    jobs = context.create_job_panel(
        lambda evaluation: render_notice(
            f"Run {evaluation.run} is finished. {describe_error_rates(evaluation.summary.estimates)}", "success"
        ),
        "evaluation-job",
    )

    def create_job(name: str, data: list[str], split: str) -> Job:
        from spooflens.app.services.evaluation.evaluate import evaluate

        return Job(context.workspace, evaluate, data, name, split=split or None)

    def format_job_title(name: str, data: list[str], split: str) -> str:
        return f"Evaluating {name} on {format_cell(data)}"

    jobs.start_on(button.click, create_job, [model, datasets, split_picker], format_job_title, supersede=True)


def _build_run_list(context: UiContext, selected_runs: gr.State, fingerprint: gr.State) -> Any:
    """Build the run list, which sets `selected_runs` and `fingerprint`, and return its refresh event."""
    workspace, newest = context.workspace, gr.State(None)
    with gr.Row():
        search = gr.Textbox(
            "", label="Search runs", placeholder="model, dataset, method or status", max_lines=1, scale=3
        )
        kind = gr.Dropdown([ANY_KIND], label="Kind", allow_custom_value=True, scale=1, min_width=200)
    table = create_html_panel(elem_id="run-list")

    def find_matching_runs(search_text: str, kind_filter: str) -> list[dict[str, Any]]:
        return run_metrics.find_runs(workspace, None if kind_filter == ANY_KIND else kind_filter, search_text)

    def render_run_list(search_text: str, kind_filter: str, ids: list[int]) -> str:
        if runs := find_matching_runs(search_text, kind_filter):
            return render_template("tabs/results/runs", runs=runs, selected=ids, get_leakage_label=get_leakage_label)
        return render_notice(
            EMPTY_MESSAGE if (search_text.strip(), kind_filter) == ("", ANY_KIND) else NO_MATCH_MESSAGE
        )

    def refresh_selection(search_text: str, kind_filter: str, ids: list[int], last_seen_run: int | None) -> tuple:
        """Select a run that has finished since `last_seen_run`. On page load, a run in the URL takes precedence."""
        latest = next(
            (run["id"] for run in find_matching_runs(search_text, kind_filter) if run["status"] == "finished"), 0
        )
        retained = (
            []
            if last_seen_run is not None and latest > last_seen_run
            else run_metrics.filter_existing_runs(workspace, ids)
        )
        selection = retained or [latest] * bool(latest)
        kinds = gr.Dropdown(choices=[ANY_KIND, *list_run_kinds(workspace)])
        return gr.skip() if selection == ids else selection, max(latest, last_seen_run or 0), kinds

    def on_run_click(ids: list[int], event: gr.EventData) -> list[int]:
        action, run_id = event.pick.split()
        run = int(run_id)
        others = [other for other in ids if other != run]
        if action == "toggle":
            return others if run in ids else [*others, run]
        return [*others, run] if run in ids else [run]

    context.bind_url_parameter("run", selected_runs, parse=parse_run_id)
    refreshed = context.on_open(
        refresh_selection, [search, kind, selected_runs, newest], [selected_runs, newest, kind]
    ).success
    pick = table.select(
        on_run_click, selected_runs, selected_runs, trigger_mode="multiple", concurrency_limit=1, **HIDDEN_PROGRESS
    ).success
    StaleResponseFilter().on(
        [refreshed, pick], partial(run_metrics.get_runs_fingerprint, workspace), selected_runs, [fingerprint]
    )
    redraws = [refreshed, pick, search.change, kind.change]
    StaleResponseFilter(table).on(
        redraws, render_run_list, [search, kind, selected_runs], [table], trigger_mode="always_last"
    )
    return refreshed


def create_chart_row(ids: list[str]) -> list[gr.HTML]:
    """Create one chart per element ID in a row, which wraps on a narrow screen."""
    charts = []
    with gr.Row(elem_classes="chart-row"):
        for name in ids:
            with gr.Column(min_width=320):
                charts.append(create_plot(elem_id=name))
    return charts


def _build_run_comparison(workspace: Workspace, selected_runs: gr.State, fingerprint: gr.State) -> None:
    table = create_html_panel(elem_id="run-comparison")
    curves, radars = create_chart_row(["roc", "det"]), create_chart_row([f"radar-{rate}" for rate in RADAR_RATES])

    def render_run_comparison(ids: list[int]) -> list[str]:
        series = run_metrics.load_run_series(workspace, ids)
        chart_figures = [plot_roc(series), plot_det(series)] if any(item.curve for item in series) else []
        chart_figures += plot_radars(run_metrics.group_rates_by_domain(series))
        charts = [figure.to_json() for figure in chart_figures]
        return [render_run_results(series), *charts, *[""] * (len(curves + radars) - len(charts))]

    StaleResponseFilter(table).on([fingerprint.change], render_run_comparison, selected_runs, [table, *curves, *radars])
