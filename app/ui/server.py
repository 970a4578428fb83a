"""The ASGI app that serves the UI."""

from importlib.resources import files

import gradio as gr
from fastapi import FastAPI
from fastapi.responses import FileResponse
from starlette.types import ASGIApp

from spooflens.app.presentation.assets import list_style_sheets
from spooflens.app.server.access import AccessPolicy
from spooflens.app.server.uploads import UploadStore
from spooflens.app.ui.gradio_compat.allowed_routes import MAX_UPLOAD_BYTES, RouteAllowlistMiddleware
from spooflens.app.ui.gradio_compat.blocks_patches import (
    disable_event_analytics,
    reduce_queue_polling,
    suppress_initial_state_changes,
)
from spooflens.app.ui.layout import build_blocks
from spooflens.data_catalog.storage.workspace import Workspace

THEME = gr.themes.Base(
    primary_hue="teal",
    neutral_hue="slate",
    font=[gr.themes.Font(name) for name in ("system-ui", "Segoe UI", "Roboto", "sans-serif")],
    font_mono=[gr.themes.Font(name) for name in ("ui-monospace", "Consolas", "monospace")],
).set(
    button_primary_background_fill="*primary_700",
    button_primary_background_fill_hover="*primary_800",
    body_text_color_subdued="*neutral_500",
    block_info_text_color="*neutral_500",
    color_accent="*primary_600",
    input_border_width="1px",
    input_border_color="transparent",
    input_border_color_dark="transparent",
    input_border_color_focus="*primary_600",
    input_border_color_focus_dark="*primary_400",
    checkbox_border_color_dark="*neutral_400",
    input_placeholder_color_dark="*neutral_400",
)


def create_ui_app(workspace: Workspace, access: AccessPolicy, uploads: UploadStore) -> ASGIApp:
    """Mount the Gradio app and Plotly's script, behind the route allowlist."""
    app = FastAPI(openapi_url=None)
    plotly_path = str(files("plotly") / "package_data" / "plotly.min.js")
    app.get("/plotly.js")(lambda: FileResponse(plotly_path, headers={"Cache-Control": "max-age=86400"}))
    blocks = build_blocks(workspace, uploads, access.import_directories)
    gr.mount_gradio_app(
        app,
        blocks,
        "",
        theme=THEME,
        css_paths=list_style_sheets(),
        footer_links=["api"],
        max_file_size=MAX_UPLOAD_BYTES,
        enable_monitoring=False,
        mcp_server=False,
        run_history=False,
        ssr_mode=False,
    )
    suppress_initial_state_changes(blocks)
    reduce_queue_polling(blocks)
    disable_event_analytics(blocks)
    return RouteAllowlistMiddleware(app, uploads.directory)
