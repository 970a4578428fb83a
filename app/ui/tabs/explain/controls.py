"""The Explain tab's controls for selecting a face and models."""

from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.markup import render_template
from spooflens.app.services.datasets.browse import PAGE_SIZE, get_sample_page
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.services.explanations.selection import ModelSelection, list_adapted_runs
from spooflens.app.ui.components.context import ExplainRequest, UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.datasets.contents import SampleFilter
from spooflens.data_catalog.storage.models import list_model_names

NO_DATA_MESSAGE = "There is no dataset yet. Import one on the Data tab, or build the demo."
NO_COMPARISON = ""
MODEL_PREFIX, RUN_PREFIX = "model:", "run:"


@dataclass(frozen=True)
class ExpiredFace:
    """A face ID from the URL whose file the server no longer has."""

    face_id: str
    reason: str


@dataclass(frozen=True)
class ExplainSelection:
    """The face and models to explain."""

    face: FaceRef | ExpiredFace | None = None
    models: ModelSelection = field(default_factory=ModelSelection)
    revision: str = ""
    """Changes when the workspace does, for example when the face is relabeled."""


def build_explain_controls(context: UiContext) -> tuple[gr.State, gr.State]:
    """Build the controls.

    Returns:
        A writable state with the selected `FaceRef`, and a state with the `ExplainSelection` derived from it and the
        model controls.
    """
    face = gr.State(None)
    context.bind_url_parameter("sample", face, parse=lambda text: FaceRef(int(text)), serialize=_get_sample_id)
    context.bind_url_parameter(
        "face", face, parse=partial(_resolve_face, context), serialize=partial(_get_face_id, context)
    )
    _build_upload(context, face)
    selection = _build_model_controls(context, face)
    _build_sample_picker(context, face)
    return face, selection


def _get_sample_id(face: FaceRef | ExpiredFace | None) -> int | None:
    return face.source if isinstance(face, FaceRef) and isinstance(face.source, int) else None


def _get_face_id(context: UiContext, face: FaceRef | ExpiredFace | None) -> str | None:
    """Return an opaque ID for the URL, which keeps the file name out of the browser history."""
    if isinstance(face, ExpiredFace):
        return face.face_id
    return context.face_registry.register(face) if face and isinstance(face.source, Path) else None


def _resolve_face(context: UiContext, face_id: str) -> FaceRef | ExpiredFace:
    try:
        return context.face_registry.resolve(face_id)
    except SpooflensError as error:
        return ExpiredFace(face_id, format_ui_error(error))


def _build_upload(context: UiContext, face: gr.State) -> None:
    """Build the drop zone. It is cleared after each upload, so it never names a file other than the displayed one."""
    upload, hold = (
        gr.File(label="A picture or a video", height=170, elem_id="explain-upload"),
        context.create_upload_holder(),
    )

    def hold_upload(selected: FaceRef | ExpiredFace | None, request: gr.Request) -> None:
        if isinstance(selected, FaceRef) and isinstance(selected.source, Path):
            hold(selected.source, request, append=True)  # Back can return to earlier uploads

    upload.upload(lambda file: (FaceRef(Path(file)), None), upload, [face, upload], **ALWAYS_LAST)
    face.change(hold_upload, face, **ALWAYS_LAST)


def _build_sample_picker(context: UiContext, face: gr.State) -> None:
    with gr.Accordion("Or a face from a dataset"):
        dataset = context.create_dataset_picker(
            "Dataset", multiselect=False, container=False, elem_classes="needs-data"
        )
        label = gr.Radio(
            [("any", ""), LIVE, SPOOF], value="", label="Label", container=False, elem_classes="needs-data"
        )
        context.create_demo_prompt(NO_DATA_MESSAGE)
        faces = create_html_panel(elem_id="explain-picker")
        more_button = gr.Button("More faces", size="sm", visible=False)
    page_index = gr.State(0)

    def render_page(name: str | None, label_filter: str, requested_page: int = 0) -> tuple:
        if not name:
            return "", 0, gr.Button(visible=False)
        face_page = get_sample_page(context.workspace, name, SampleFilter(label_filter or None), requested_page)
        markup = render_template("tabs/explain/picker", faces=face_page.faces)
        return markup, face_page.index, gr.Button(visible=face_page.total > PAGE_SIZE)

    def on_pick(event: gr.EventData) -> FaceRef:
        return FaceRef(int(event.pick))

    stale_filter, outputs = StaleResponseFilter(error_panel=faces), [faces, page_index, more_button]
    context.on_open(stale_filter.wrap(render_page, outputs), [dataset, label], outputs)
    stale_filter.on([dataset.change, label.input], render_page, [dataset, label], outputs)
    stale_filter.on(
        [more_button.click],
        lambda name, label_filter, current_page: render_page(name, label_filter, current_page + 1),
        [dataset, label, page_index],
        outputs,
    )
    faces.select(on_pick, None, face, **ALWAYS_LAST)


def _build_model_controls(context: UiContext, face: gr.State) -> gr.State:
    with gr.Group():
        model = context.create_model_picker()
        other = gr.Dropdown(
            [("nothing", NO_COMPARISON)], value=NO_COMPARISON, label="Compare with", allow_custom_value=True
        )
        step = gr.Textbox("", label="After step", placeholder="the last", visible=False, max_lines=1)
    context.bind_url_parameter("compare", other)
    context.bind_url_parameter("step", step)
    selection = gr.State(ExplainSelection())

    def list_comparisons() -> list[tuple[str, str]]:
        models = [(name, MODEL_PREFIX + name) for name in list_model_names(context.workspace)]
        runs = [(f"after {title}", f"{RUN_PREFIX}{run}") for run, title in list_adapted_runs(context.workspace).items()]
        return [("nothing", NO_COMPARISON), *models, *runs]

    def refresh_comparisons(compared: str) -> gr.Dropdown:
        options = list_comparisons()
        is_missing = compared not in [value for _, value in options]
        return gr.Dropdown(choices=options, value=NO_COMPARISON) if is_missing else gr.Dropdown(choices=options)

    def build_selection(
        selected_face: FaceRef | ExpiredFace | None, name: str, compared: str, step_text: str, revision: str
    ) -> tuple:
        if is_run := compared.startswith(RUN_PREFIX) and compared.removeprefix(RUN_PREFIX).isdecimal():
            models = ModelSelection(
                run=int(compared.removeprefix(RUN_PREFIX)), step=int(step_text) if step_text.isdecimal() else None
            )
        else:
            models = ModelSelection(name, compared.removeprefix(MODEL_PREFIX) or None)
        return (
            ExplainSelection(selected_face, models, revision),
            gr.Dropdown(visible=not is_run),
            gr.Textbox(visible=is_run),
        )

    def apply_request(request: ExplainRequest) -> tuple:
        is_run = request.run in list_adapted_runs(context.workspace)
        return (
            FaceRef(request.face) if isinstance(request.face, int) else request.face,
            gr.Dropdown(choices=list_model_names(context.workspace), value=request.model or STARTER),
            gr.Dropdown(choices=list_comparisons(), value=f"{RUN_PREFIX}{request.run}" if is_run else NO_COMPARISON),
            str(request.step or "") if is_run else "",
        )

    inputs: list[Any] = [face, model, other, step, context.workspace_changed]
    outputs = [selection, model, step]
    stale_filter = StaleResponseFilter()
    stale_filter.on([face.change, model.change, other.change, step.submit, step.blur], build_selection, inputs, outputs)
    open_event = context.on_open(refresh_comparisons, [other], [other])
    request_event = context.explain_request.change(
        handle_errors(apply_request), context.explain_request, [face, model, other, step], **ALWAYS_LAST
    )
    for event in (open_event, request_event):
        stale_filter.on([event.success], build_selection, inputs, outputs)
    return selection
