"""The Data tab: dataset sources in the left column, and the selected dataset in the right."""

import gradio as gr

from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.tabs.data import recorder, sources, view


def build_data_tab(context: UiContext) -> None:
    """Build the Data tab: the dataset sources and the dataset view."""
    with gr.Row(equal_height=False):
        with gr.Column(scale=2, min_width=300), gr.Tabs() as source_tabs:
            with gr.Tab("Import", id="import"):
                sources.build_import_section(context)
            with gr.Tab("Record", id="record"):
                recorder.build_recorder_section(context)
            with gr.Tab("Demo", id="demo"):
                sources.build_demo_section(context)
        context.bind_url_tabs("add", source_tabs)
        with gr.Column(scale=4, min_width=300):
            view.build_dataset_view(context)
