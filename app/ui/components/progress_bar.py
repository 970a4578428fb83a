"""An adapter from `gr.Progress` to `ProgressCallback`."""

import gradio as gr

from spooflens.core.utils.progress import ProgressCallback


def create_progress_callback(progress_bar: gr.Progress) -> ProgressCallback:
    """Return a callback that updates `progress_bar`. A total of 0 means that the total is unknown."""
    return lambda stage, done, total: progress_bar((done, total or None), stage)
