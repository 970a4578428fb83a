"""The Browse section: a paginated, filterable gallery in which samples are selected for editing."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gradio as gr

from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.browse import PAGE_SIZE, get_filter_values, get_sample_page
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.data_catalog.datasets.contents import SampleFilter

ANY = ("any", "")
TITLES = {
    "label": "Label",
    "attack": "Attack",
    "split": "Split",
    "domain": "Camera",
    "subject": "Subject",
    "state": "Mended",
}


@dataclass(frozen=True)
class SampleFocus:
    """A subset of a dataset's samples to display, such as those of an audit finding."""

    dataset: str
    title: str
    samples: list[int] = field(hash=False)
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)


def build_browser_section(context: UiContext, picker: gr.Dropdown, refresh_events: Sequence[Any]) -> gr.State:
    """Build the section, and return a state that restricts the gallery when a `SampleFocus` is written to it."""
    with gr.Row():
        filters = {
            field_name: gr.Dropdown([ANY], value="", label=title, min_width=110, allow_custom_value=True)
            for field_name, title in TITLES.items()
        }
    faces = create_html_panel(elem_id="data-faces")
    with gr.Row():
        back, forward = gr.Button("Previous", size="sm", min_width=100), gr.Button("Next", size="sm", min_width=100)
    page_index, focus = gr.State(0), gr.State(None)
    for field_name, dropdown in filters.items():
        context.bind_url_parameter(field_name, dropdown)

    def render_page(
        get_next_index: Callable[[int], int],
        index: int,
        name: str | None,
        active_focus: SampleFocus | None,
        *selected: str,
    ) -> dict:
        """Render one page, clearing any filter whose value does not occur in the dataset."""
        if not name:
            return {faces: ""}
        values, active_focus = (
            get_filter_values(context.workspace, name),
            active_focus if active_focus and active_focus.dataset == name else None,
        )
        active_filters = {
            field_name: value
            for field_name, value in zip(filters, selected, strict=False)
            if value in values[field_name]
        }
        sample_page = get_sample_page(
            context.workspace,
            name,
            SampleFilter(**active_filters, sample_ids=active_focus.samples if active_focus else None),
            get_next_index(index),
        )
        offset = sample_page.index * PAGE_SIZE
        update = {
            faces: render_template("tabs/data/browse", page=sample_page, offset=offset, name=name, focus=active_focus),
            page_index: sample_page.index,
            back: gr.Button(interactive=offset > 0, visible=sample_page.total > PAGE_SIZE),
            forward: gr.Button(
                interactive=offset + PAGE_SIZE < sample_page.total, visible=sample_page.total > PAGE_SIZE
            ),
        }
        for field_name, dropdown in filters.items():
            is_visible = field_name in active_filters or len(values[field_name]) > (field_name != "state")
            update[dropdown] = gr.Dropdown(
                choices=[ANY, *values[field_name]], value=active_filters.get(field_name, ""), visible=is_visible
            )
        return update

    def clear_focus(event: gr.EventData) -> Any:
        return None if event.pick == "everything" else gr.skip()

    responses, refreshed, selected = StaleResponseFilter(faces), *refresh_events
    inputs, outputs = (
        [page_index, picker, focus, *filters.values()],
        [faces, page_index, back, forward, *filters.values()],
    )
    responses.on([refreshed], partial(render_page, lambda index: index), inputs, outputs)
    responses.on(
        [selected, *(dropdown.input for dropdown in filters.values())],
        partial(render_page, lambda _: 0),
        inputs,
        outputs,
    )
    responses.on([back.click], partial(render_page, lambda index: index - 1), inputs, outputs)
    responses.on([forward.click], partial(render_page, lambda index: index + 1), inputs, outputs)
    responses.on([focus.change], partial(render_page, lambda _: 0), inputs[:3], outputs)
    faces.select(clear_focus, None, focus, **HIDDEN_PROGRESS)
    context.connect_explain(faces)
    return focus
