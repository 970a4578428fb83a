"""The Results tab's SQL console."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.results.query import preview_query, save_query_result
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.query.examples import EXAMPLES
from spooflens.data_catalog.query.execution import read_schema

MAX_DISPLAYED_ROWS = 200
MAX_CONCURRENT_QUERIES = 2  # each may use 1 GB of memory


def build_console_section(context: UiContext) -> None:
    """Build the SQL console and its example queries."""
    with gr.Row():
        with gr.Column(scale=4):
            examples = create_html_panel(render_template("tabs/results/examples", examples=EXAMPLES))
            sql = gr.Textbox(
                next(iter(EXAMPLES.values())),
                label="SQL",
                info="DuckDB's dialect, on a read-only copy of the catalogue. Shift+Enter runs it.",
                lines=6,
                elem_id="sql",
                html_attributes=gr.InputHTMLAttributes(spellcheck=False),
            )
            with gr.Row():
                run_button = gr.Button("Run query", variant="primary")
                downloads = {"csv": gr.Button("Download CSV"), "parquet": gr.Button("Download Parquet")}
            result_panel = create_html_panel(elem_id="sql-answer")
        with gr.Column(scale=1, min_width=240):
            create_html_panel(
                render_template("tabs/results/schema", schema=read_schema(context.workspace)), elem_id="sql-schema"
            )

    def run_query(text: str) -> Iterator[tuple]:
        yield gr.skip(), gr.Button("Running…")
        try:
            html = render_template(
                "tabs/results/query_result", result=preview_query(context.workspace, text, MAX_DISPLAYED_ROWS)
            )
        except (SpooflensError, OSError) as error:
            html = render_notice(format_ui_error(error), "error")
        yield html, gr.Button("Run query")

    def get_example_sql(event: gr.EventData) -> str:
        return EXAMPLES[event.pick]

    def write_result(suffix: str, directory: Path, text: str) -> Path:
        save_query_result(context.workspace, text, target := directory / f"query.{suffix}")
        return target

    handler = StaleResponseFilter().wrap(run_query, [result_panel, run_button])
    event_options: dict[str, Any] = HIDDEN_PROGRESS | {
        "concurrency_limit": MAX_CONCURRENT_QUERIES,
        "concurrency_id": "sql",
    }
    for event in (run_button.click, sql.submit, examples.select(get_example_sql, None, sql, **HIDDEN_PROGRESS).then):
        event(handler, sql, [result_panel, run_button], trigger_mode="multiple", **event_options)
    for suffix, button in downloads.items():
        connect_download(button, partial(write_result, suffix), [sql])
