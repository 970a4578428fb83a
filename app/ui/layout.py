"""The top-level layout: a header and seven tabs."""

from collections.abc import Sequence
from pathlib import Path

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.server.uploads import UploadStore
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.components.label_editor import build_label_editor
from spooflens.app.ui.components.session_monitor import build_session_monitor
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.script_loader import load_script
from spooflens.app.ui.tabs.data.tab import build_data_tab
from spooflens.app.ui.tabs.embeddings.tab import build_embeddings_tab
from spooflens.app.ui.tabs.explain.tab import build_explain_tab
from spooflens.app.ui.tabs.results.tab import build_results_tab
from spooflens.app.ui.tabs.score.tab import build_score_tab
from spooflens.app.ui.tabs.stream.tab import build_stream_tab
from spooflens.app.ui.tabs.train.tab import build_train_tab
from spooflens.data_catalog.storage.workspace import Workspace

SCROLL_TO_TOP_JS = "() => { scrollTo(0, 0); return []; }"
TAB_BUILDERS = {
    "score": build_score_tab,
    "stream": build_stream_tab,
    "explain": build_explain_tab,
    "embeddings": build_embeddings_tab,
    "train": build_train_tab,
    "data": build_data_tab,
    "results": build_results_tab,
}


def build_blocks(
    workspace: Workspace, uploads: UploadStore, import_directories: Sequence[Path] | None = None
) -> gr.Blocks:
    """Build the Gradio app.

    Args:
        workspace: The workspace that every tab uses.
        uploads: Tracks the lifetime of uploaded files.
        import_directories: The directories that a typed path may be in, or None to allow any path.
    """
    with gr.Blocks(title="spooflens", analytics_enabled=False) as blocks:
        context = UiContext(
            workspace, blocks, uploads, import_directories, gr.State(None), gr.State(""), gr.State("score")
        )
        create_html_panel(render_template("components/masthead"))
        with gr.Tabs(overflow_behavior="wrap") as tabs:
            for name, build_tab in TAB_BUILDERS.items():
                with gr.Tab(name.title(), id=name, elem_id=f"{name}-tab") as tab_item, context.enter_tab(tab_item):
                    build_tab(context)
        build_label_editor(context)
        context.finalize(tabs)
        gr.HTML(
            js_on_load=load_script("components/tables")
            + load_script("gradio_compat/dropdowns")
            + load_script("components/reveal"),
            visible="hidden",
        )
        build_session_monitor(blocks)
        context.explain_request.change(
            lambda: (gr.Tabs(selected="explain"), "explain"),
            None,
            [tabs, context.active_tab],
            js=SCROLL_TO_TOP_JS,
            **HIDDEN_PROGRESS,
        )
    return blocks.queue(default_concurrency_limit=8)
