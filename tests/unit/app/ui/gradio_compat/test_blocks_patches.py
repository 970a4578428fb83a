import sys

import gradio as gr
import pytest

from spooflens.app.ui.gradio_compat.blocks_patches import (
    QUEUE_POLL_SECONDS,
    disable_event_analytics,
    reduce_queue_polling,
)


@pytest.fixture
def blocks():
    with gr.Blocks(analytics_enabled=False) as blocks:
        pass
    return blocks


def test_patches_assign_only_existing_queue_attributes(blocks):
    """Assigning to a renamed attribute would raise nothing."""
    attribute_names = set(vars(blocks._queue))
    reduce_queue_polling(blocks)
    disable_event_analytics(blocks)
    assert set(vars(blocks._queue)) == attribute_names


@pytest.mark.skipif(sys.platform == "win32", reason="Gradio has a longer interval on Windows")
def test_gradio_still_polls_queue_more_often(blocks):
    assert blocks._queue.sleep_when_free < QUEUE_POLL_SECONDS


def test_gradio_still_aggregates_analytics_after_each_event(blocks):
    assert blocks._queue.ANAYLTICS_CACHE_FREQUENCY == 1
