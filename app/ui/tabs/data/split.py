"""The Split section, which partitions the selected dataset into train, dev and test."""

import uuid
from collections.abc import Sequence
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.services.evaluation.split_dataset import GROUPINGS, Grouping, count_current_splits, split_dataset
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.tabs.data.selection import DatasetIds, DatasetSelection

HELP = "None of them will be in two parts. Near-duplicate photos count as one clip."


def build_split_section(context: UiContext, selection: DatasetSelection, refresh_events: Sequence[Any]) -> None:
    """Build the form that assigns train, dev and test splits to the selected dataset."""
    by = gr.Radio(list(GROUPINGS), value="subject", label="Split by", info=HELP)
    with gr.Row():
        dev = gr.Number(20, label="Dev, in %", info="Chooses thresholds.", min_width=120)
        test = gr.Number(20, label="Test, in %", info="Only measures.", min_width=120)
        seed = gr.Number(0, label="Seed", info="Repeats the split.", precision=0, min_width=120)
    button = gr.Button("Split the dataset", variant="primary")
    outcome, split_table = create_html_panel(elem_id="data-split-outcome"), create_html_panel(elem_id="data-split")

    def render_splits(name: str | None) -> str:
        return (
            render_template("tabs/data/split", name=name, split_counts=count_current_splits(context.workspace, name))
            if name
            else ""
        )

    def split(
        name: str, dataset_ids: DatasetIds, by: Grouping, dev: float | None, test: float | None, seed: int | None
    ) -> tuple[str, str]:
        name = selection.resolve_name(name, dataset_ids)
        result = split_dataset(
            context.workspace, name, by, dev=(dev or 0) / 100, test=(test or 0) / 100, seed=seed or 0
        )
        message = f"Split {name} by {by} with seed {result.seed}. Under Edits, it is edit {result.edit}."
        return render_template(
            "presentation/results/sentences", kind="success", sentences=[message, *result.notes]
        ), uuid.uuid4().hex

    StaleResponseFilter(split_table).on(refresh_events, render_splits, selection.picker, [split_table])
    StaleResponseFilter(outcome).on(
        [button.click],
        split,
        [*selection.inputs, by, dev, test, seed],
        [outcome, context.workspace_changed],
        trigger_mode="once",
    )
    selection.picker.change(lambda: "", None, outcome, **HIDDEN_PROGRESS)
