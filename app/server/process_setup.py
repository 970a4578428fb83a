"""Process setup that must precede the import of Gradio: a private upload directory, and disabled telemetry."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from spooflens.app.server.uploads import UPLOAD_TTL_SECONDS, UploadStore
from spooflens.data_catalog.storage.cleanup import remove_partial_files, remove_stale_locks
from spooflens.data_catalog.storage.workspace import Workspace

NO_TELEMETRY = {"GRADIO_ANALYTICS_ENABLED": "False", "HF_HUB_DISABLE_TELEMETRY": "1"}
CLEANUP_INTERVAL_SECONDS = 30


@contextmanager
def prepare_ui_process(workspace: Workspace) -> Iterator[UploadStore]:
    """Set Gradio's environment variables and start the cleanup thread.

    Yields:
        The store for uploads and downloads. Its directory is deleted when the context exits.
    """
    with workspace.create_scratch_directory("uploads") as directory:
        uploads = UploadStore(directory)
        os.environ.update(NO_TELEMETRY, GRADIO_TEMP_DIR=str(directory))
        threading.Thread(target=_run_cleanup_loop, args=(workspace, uploads), daemon=True).start()
        yield uploads


def _run_cleanup_loop(workspace: Workspace, uploads: UploadStore) -> None:
    while True:
        remove_stale_locks(workspace)
        remove_partial_files(workspace)
        time.sleep(CLEANUP_INTERVAL_SECONDS)
        uploads.delete_expired(time.time() - UPLOAD_TTL_SECONDS)
