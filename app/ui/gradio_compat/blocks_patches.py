"""Patches to a mounted `gr.Blocks`, for behavior that Gradio has no option for."""

import sys

import gradio as gr

QUEUE_POLL_SECONDS = 0.025


def reduce_queue_polling(blocks: gr.Blocks) -> None:
    """Poll the event queue less often. Gradio polls it every millisecond, which keeps an idle server busy."""
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = QUEUE_POLL_SECONDS


def suppress_initial_state_changes(blocks: gr.Blocks) -> None:
    """Give every `gr.State` an initial value of null in the frontend's config.

    The browser receives null for every state. In a tab that has not been rendered, it treats undefined to null as a
    change, even after `gr.skip()`, so every tab would otherwise load with the page.
    """
    for component in blocks.config["components"]:
        if component["type"] == "state":
            component["props"]["value"] = None


def disable_event_analytics(blocks: gr.Blocks) -> None:
    """Stop Gradio from aggregating all earlier events after each one, which it does even with monitoring disabled."""
    blocks._queue.ANALYTICS_MAX_EVENTS = 1
    blocks._queue.ANAYLTICS_CACHE_FREQUENCY = sys.maxsize  # Gradio's spelling
