"""The Embeddings tab: a scatter plot of face features with hover previews, click-to-explain and lasso selection."""

import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gradio as gr

from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.glossary import TERMS
from spooflens.app.presentation.markup import THUMBNAIL_SIDE, render_notice, render_template
from spooflens.app.services.embeddings.feature_store import count_feature_shards
from spooflens.app.services.embeddings.projection import (
    EmbeddingProjection,
    ProjectionRequest,
    QueryPoint,
    compute_projection,
)
from spooflens.app.services.embeddings.selection import load_gallery, save_selection
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.services.explanations.selection import ModelSelection, list_adapted_runs, list_selected_feature_kinds
from spooflens.app.services.jobs import Job
from spooflens.app.ui.components.context import ExplainRequest, UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST, HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.plot import create_plot
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.script_loader import load_script
from spooflens.app.ui.tabs.embeddings.chart import COLOR_MODES, build_projection_chart
from spooflens.app.ui.tabs.embeddings.shown_projection import ShownProjection
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.runs.streams import count_steps
from spooflens.data_catalog.storage.models import find_model_by_hash
from spooflens.explain.embeddings.features import FEATURE_KINDS
from spooflens.explain.embeddings.projection import PROJECTION_METHODS

EMPTY_MESSAGE = "Choose datasets and press “Show the faces”. Faces that the model finds alike will lie close together."
NO_DATA_MESSAGE = "This tab draws the faces of datasets. Import one on the Data tab, or build the demo data."
LAYOUT_HELP = "UMAP and t-SNE keep similar faces together. PCA is coarser, and ready at once."
NO_RUN = ("no", "")
SERIAL_OPTIONS: dict[str, Any] = HIDDEN_PROGRESS | {"trigger_mode": "multiple", "concurrency_limit": 1}


def build_embeddings_tab(context: UiContext) -> None:
    """Build the tab's components and connect their events."""
    context.create_demo_prompt(NO_DATA_MESSAGE)
    with gr.Row(elem_classes="needs-data"):
        with gr.Column(scale=1, min_width=280):
            form = _ProjectionForm(context)
        with gr.Column(scale=3, min_width=300):
            status = create_html_panel(render_notice(EMPTY_MESSAGE), elem_id="embeddings-status")
            job_panel = context.create_job_panel(lambda _: "", "embeddings-job")
            chart = create_plot(toolbar=True, elem_id="embeddings-plot")
            _build_hover_card(context)
            neighbors = create_html_panel(elem_id="embeddings-neighbors")
            shown_projection = gr.Textbox("", visible="hidden")  # a ShownProjection
            gallery_panel = _build_selection_panel(context, chart, shown_projection)
    pending_request, shard_count = gr.State(None), gr.State(None)
    started_requests: list[ProjectionRequest] = []

    def draw_projection(
        shown_text: str, click_count: int, color_mode: str, file: str | None, *control_values: Any
    ) -> Iterator[dict]:
        if not click_count:
            return
        request, features_update = form.build_request(*control_values)
        previous = ShownProjection.parse(shown_text)
        if previous is None or request != previous.request:
            message = (
                "Rebuilding the stream's model, which may run it again…" if request.models.run else "Placing faces…"
            )
            yield {status: render_notice(message), chart: "", neighbors: "", shown_projection: ""} | features_update
        projection = EmbeddingProjection(context.workspace, request)
        points = projection.get_points()
        try:
            query_point = projection.project_file(Path(file), points) if file else None
            neighbors_html = _render_neighbors(context, query_point) if query_point else ""
        except SpooflensError as error:
            query_point, neighbors_html = None, render_notice(format_ui_error(error), "error")
        figure = build_projection_chart(
            points, color_mode, f"{request} {projection.layout} {projection.missing_count}", query_point
        )
        summary = render_template(
            "tabs/embeddings/status", projection=projection, layouts=PROJECTION_METHODS, features=FEATURE_KINDS
        )
        # A failed or canceled job restarts on the next click. One that another session superseded restarts now.
        is_superseded = not job_panel.is_running and started_requests != [request]
        pending = None if projection.is_complete else (request, click_count, uuid.uuid4().hex if is_superseded else "")
        shown = ShownProjection(request=request, model_hash=projection.models[0].ref.hash).model_dump_json()
        yield {
            status: summary,
            chart: figure.to_json(),
            neighbors: neighbors_html,
            shown_projection: shown,
            pending_request: pending,
        }

    def create_projection_job(pending: tuple | None) -> Job | None:
        if pending is None or (job_panel.is_running and started_requests == [pending[0]]):
            return None
        started_requests[:] = pending[:1]
        return Job(context.workspace, compute_projection, pending[0])

    def format_job_title(pending: tuple) -> str:
        request = pending[0]
        faces = f"run {request.models.run}" if request.models.run else ", ".join(request.data)
        return f"{PROJECTION_METHODS[request.layout]} of {faces}"

    def create_explain_request(shown_text: str, face: int | FaceRef) -> Any:
        if (shown := ShownProjection.parse(shown_text)) is None:
            return gr.skip()
        model, selection = find_model_by_hash(context.workspace, shown.model_hash), shown.request.models
        return ExplainRequest(face, model.name, selection.run, selection.step)

    def on_point_click(shown_text: str, event: gr.EventData) -> Any:
        return create_explain_request(shown_text, samples[0]) if (samples := _get_sample_ids(event)) else gr.skip()

    def on_face_pick(shown_text: str, file: str | None, event: gr.EventData) -> Any:
        return create_explain_request(
            shown_text, int(event.pick) if event.pick.isdecimal() else FaceRef(Path(file or ""))
        )

    stale_filter = StaleResponseFilter(error_panel=status)
    inputs = [shown_projection, form.click_count, form.color_mode, form.upload, *form.request_controls]
    outputs = [status, chart, neighbors, shown_projection, pending_request, form.features]
    triggers = [
        form.click_count.change,
        form.upload.change,
        *(control.input for control in (form.color_mode, *form.request_controls)),
    ]
    stale_filter.on(triggers, draw_projection, inputs, outputs)
    stale_filter.on([shard_count.change], draw_projection, inputs, outputs, trigger_mode="always_last")
    context.on_open(stale_filter.wrap(draw_projection, outputs), inputs, outputs)  # also after a job or a label edit
    job_panel.start_on(
        pending_request.change, create_projection_job, [pending_request], format_job_title, supersede=True
    )
    job_panel.poll_while_running(lambda: count_feature_shards(context.workspace), shard_count)
    chart.click(handle_errors(on_point_click), shown_projection, context.explain_request, **HIDDEN_PROGRESS)
    gr.on(
        [neighbors.select, gallery_panel.select],
        handle_errors(on_face_pick),
        [shown_projection, form.upload],
        context.explain_request,
        **HIDDEN_PROGRESS,
    )


class _ProjectionForm:
    """The projection's controls. After the first click on the button, any change redraws the plot."""

    def __init__(self, context: UiContext) -> None:
        self._workspace = context.workspace
        with gr.Group():
            data, model = context.create_dataset_picker(), context.create_model_picker()
            run = gr.Dropdown([NO_RUN], value="", label="Before and after adaptation", allow_custom_value=True)
        show_button = gr.Button("Show the faces", variant="primary")
        self.color_mode = gr.Radio(COLOR_MODES, value=COLOR_MODES[0], label="Colour by")
        self.upload = context.create_drop_zone(
            label="Place a picture of your own", height=170, elem_id="embeddings-upload"
        )
        with gr.Accordion("Layout and features", open=False):
            layout = gr.Radio(
                [(title, name) for name, title in PROJECTION_METHODS.items()],
                value="umap",
                label="Layout",
                info=LAYOUT_HELP,
            )
            kinds = [(title, kind) for kind, title in FEATURE_KINDS.items()]
            self.features = gr.Radio(kinds, value="final", label="Features", info=TERMS["features"])
        self.request_controls: list[Any] = [data, model, run, self.features, layout]
        self.click_count = gr.Number(0, precision=0, visible="hidden")
        url_controls = {"run": run, "layout": layout, "features": self.features, "colour": self.color_mode}
        for name, control in url_controls.items():
            context.bind_url_parameter(name, control)
        context.bind_url_parameter(
            "shown", self.click_count, parse=int, serialize=lambda click_count: 1 if click_count else None
        )

        def refresh_runs(selected: str) -> list:
            titles = {str(id): title for id, title in list_adapted_runs(context.workspace).items()}
            choices = [NO_RUN, *((title, id) for id, title in titles.items())]
            run_update = gr.Dropdown(
                choices=choices, value=selected if selected in titles else "", visible=bool(titles)
            )
            return [run_update, *[gr.Dropdown(visible=selected not in titles)] * 2]

        context.on_open(refresh_runs, [run], [run, data, model])
        run.input(lambda stream: [gr.Dropdown(visible=not stream)] * 2, run, [data, model], **ALWAYS_LAST)
        reveal_on([show_button.click], "embeddings-status")
        show_button.click(lambda click_count: click_count + 1, self.click_count, self.click_count, **HIDDEN_PROGRESS)

    def build_request(
        self, names: list[str], name: str, stream: str, kind: str, layout: str
    ) -> tuple[ProjectionRequest, dict]:
        """Return the request, and the update that limits the feature choices to those of its model."""
        models = ModelSelection(name)
        if stream.isdecimal():  # pin the step, since a running stream may advance while it is plotted
            models = ModelSelection(run=int(stream), step=count_steps(self._workspace, int(stream)))
        kinds = list_selected_feature_kinds(self._workspace, models)
        request = ProjectionRequest(tuple(names or ()), models, kind if kind in kinds else kinds[0], layout)
        return request, {
            self.features: gr.Radio([(FEATURE_KINDS[kind], kind) for kind in kinds], value=request.features)
        }


def _get_sample_ids(event: gr.EventData) -> list[int]:
    return sorted({int(point[0]) for point in event.points if point})


def _build_hover_card(context: UiContext) -> None:
    def on_hover(event: gr.EventData) -> str:
        faces = load_gallery(context.workspace, [int(event.sample)]).faces
        return render_template("tabs/embeddings/hover", faces=faces)

    card = gr.HTML(
        "", html_template="", js_on_load=load_script("tabs/embeddings/hover"), elem_id="embeddings-hover-host"
    )
    card.input(on_hover, None, card, **SERIAL_OPTIONS)


def _render_neighbors(context: UiContext, query_point: QueryPoint) -> str:
    cosines = dict(zip(query_point.neighbors["id"], query_point.neighbors["cosine"], strict=True))
    faces = sorted(load_gallery(context.workspace, list(cosines)).faces, key=lambda face: -cosines[face.sample])
    crop = to_data_uri(query_point.crop, THUMBNAIL_SIDE)
    return render_template(
        "tabs/embeddings/neighbors", query_point=query_point, crop=crop, faces=faces, cosines=cosines
    )


def _build_selection_panel(context: UiContext, chart: gr.HTML, shown_projection: gr.Textbox) -> gr.HTML:
    faces, samples = create_html_panel(elem_id="embeddings-gallery"), gr.Textbox("[]", visible="hidden")  # IDs, as JSON
    with gr.Row(equal_height=True, elem_id="embeddings-saving"):
        name = gr.Textbox(label="Name of the new dataset", max_lines=1, scale=2)
        button = gr.Button("Save as a dataset")
    outcome = create_html_panel(elem_id="embeddings-saved")

    def render_gallery(sample_ids: list[int]) -> str:
        return (
            render_template(
                "tabs/embeddings/gallery", gallery=load_gallery(context.workspace, sample_ids), samples=sample_ids
            )
            if sample_ids
            else ""
        )

    def on_lasso(event: gr.EventData) -> tuple:
        return render_gallery(sample_ids := _get_sample_ids(event)), json.dumps(sample_ids), ""

    def save_dataset(samples_json: str, title: str) -> tuple[str, str]:
        count = save_selection(context.workspace, json.loads(samples_json), title)
        return render_notice(f"Saved {count:,} faces as the dataset {title.strip()}.", "success"), uuid.uuid4().hex

    stale_filter = StaleResponseFilter(error_panel=faces)
    # Plotly also reports an empty selection when a redraw removes the lasso's outline. Those are ignored.
    stale_filter.on([chart.select], on_lasso, None, [faces, samples, outcome], when=lambda event: bool(event.points))
    stale_filter.on([shown_projection.change], lambda: ("", "[]", ""), None, [faces, samples, outcome])
    context.on_open(lambda samples_json: render_gallery(json.loads(samples_json)) or gr.skip(), [samples], [faces])
    gr.on(
        [button.click, name.submit],
        handle_errors(save_dataset),
        [samples, name],
        [outcome, context.workspace_changed],
        **HIDDEN_PROGRESS,
    )
    return faces
