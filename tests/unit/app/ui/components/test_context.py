"""TODO"""

import time
from types import SimpleNamespace

import gradio as gr
import pytest

from spooflens.app.server.uploads import UPLOAD_TTL_SECONDS, UploadStore
from spooflens.app.ui.components.context import UiContext


@pytest.mark.parametrize("is_reloaded", [True, False])
def test_upload_outlives_its_session_only_if_the_page_is_reloaded(tmp_path, is_reloaded):
    (file := tmp_path / "upload" / "face.jpg").parent.mkdir()
    file.touch()
    with gr.Blocks() as blocks:
        context = UiContext(None, blocks, UploadStore(tmp_path), None, gr.State(), gr.State(), gr.State())
        hold = context.create_upload_holder()
    hold(file, SimpleNamespace(session_hash="closed"))
    hold(None, SimpleNamespace(session_hash="closed"))
    if is_reloaded:
        hold(file, SimpleNamespace(session_hash="reloaded"))
    context.uploads.delete_expired(before=time.time() - UPLOAD_TTL_SECONDS / 2)
    assert file.exists() == is_reloaded
