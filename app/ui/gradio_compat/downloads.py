"""Downloads of files that are created on click. `gr.DownloadButton` serves only a file that exists before the click."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
from gradio.utils import get_upload_folder

from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS

SAVE_JS = """(file) => {
  if (file?.url) Object.assign(document.createElement("a"), { href: file.url, download: file.orig_name }).click();
}"""


def connect_download(button: gr.Button, write_file: Callable[..., Path], inputs: Sequence[Any]) -> None:
    """Create a file when `button` is clicked, and make the browser save it. The file expires like an upload.

    Args:
        button: The download button.
        write_file: Called as `write_file(directory, *input_values)` with an empty directory. Returns the file's path.
        inputs: The input components.
    """
    file = gr.File(visible="hidden", interactive=False, elem_classes="download-carrier")

    def create_file(*values: Any) -> str:
        return str(write_file(Path(tempfile.mkdtemp(dir=get_upload_folder())), *values))

    button.click(handle_errors(create_file), list(inputs), file, **HIDDEN_PROGRESS).success(None, file, js=SAVE_JS)
