"""The Protocols section of the Results tab: the tables of finished protocols."""

from functools import partial
from pathlib import Path

import gradio as gr

from spooflens.app.presentation.markup import render_notice
from spooflens.app.presentation.results.charts import RADAR_RATES, plot_radars
from spooflens.app.presentation.results.markup import render_protocol
from spooflens.app.services.protocols.formats import REPORT_FILES
from spooflens.app.services.protocols.tables import load_protocol_report
from spooflens.app.services.results import run_metrics
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.expiry import require_state
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.results.forms import parse_run_id
from spooflens.app.ui.tabs.results.runs import create_chart_row
from spooflens.data_catalog.runs.records import find_run, list_runs

DOWNLOADS = {"Markdown": "table.md", "CSV": "table.csv", "LaTeX": "table.tex"}
EMPTY_MESSAGE = "No protocol has finished yet. Run one with “spooflens protocol NAME”, and its tables will be here."


def build_protocols_section(context: UiContext) -> None:
    """Build the protocol run picker, with the tables and radar charts of the selected run."""
    picker = gr.Dropdown([], label="Protocol", allow_custom_value=True, visible=False)
    tables, displayed_run = create_html_panel(elem_id="protocol-tables"), gr.State(None)
    radars = create_chart_row([f"protocol-radar-{rate}" for rate in RADAR_RATES])
    with gr.Row(visible=False) as downloads:
        buttons = {name: gr.Button(f"Download the table as {title}") for title, name in DOWNLOADS.items()}

    def refresh_picker(selected: int | None) -> gr.Dropdown:
        reports = filter(None, map(run_metrics.get_protocol_report, list_runs(context.workspace, "protocol")))
        choices = {report.run: f"Run {report.run}: {report.title}" for report in reports}
        value = selected if selected in choices else next(iter(choices), None)
        return gr.Dropdown(choices=[(title, run) for run, title in choices.items()], value=value, visible=bool(choices))

    def render_tables(run: int | str | None) -> list:
        if not isinstance(run, int):
            return [render_notice(EMPTY_MESSAGE), gr.Row(visible=False), None, *[""] * len(radars)]
        report = load_protocol_report(find_run(context.workspace, run))
        charts = [figure.to_json() for figure in plot_radars(run_metrics.group_rates_by_target(report, RADAR_RATES))]
        return [render_protocol(report), gr.Row(visible=True), run, *(charts or [""] * len(radars))]

    def write_table(name: str, directory: Path, run: int) -> Path:
        report = load_protocol_report(find_run(context.workspace, require_state(run)))
        (directory / name).write_text(REPORT_FILES[name](report), encoding="utf-8")
        return directory / name

    context.bind_url_parameter("protocol", picker, parse=parse_run_id)
    redraws = [context.on_open(refresh_picker, [picker], [picker]).success, picker.input]
    StaleResponseFilter(tables).on(redraws, render_tables, picker, [tables, downloads, displayed_run, *radars])
    for name, button in buttons.items():
        connect_download(button, partial(write_table, name), [displayed_run])
