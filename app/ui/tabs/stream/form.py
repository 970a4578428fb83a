"""The Stream tab's form for selecting a source, a model and methods."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gradio as gr

from spooflens.app.presentation.arguments import parse_setting_overrides
from spooflens.app.presentation.markup import render_template
from spooflens.app.ui.components.confirmation import connect_with_confirmation
from spooflens.app.ui.components.context import UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.components.webcam import Webcam
from spooflens.app.ui.gradio_compat.event_options import ALWAYS_LAST
from spooflens.app.ui.gradio_compat.expiry import require_upload
from spooflens.core.adaptation.registry import DEFAULT_METHOD, METHODS, find_method
from spooflens.core.adaptation.stream_order import ORDERS
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.runs.records import delete_run, list_runs

if TYPE_CHECKING:
    from spooflens.app.services.streams.player import StreamPlayer
    from spooflens.app.services.streams.player_factory import SourceConfig

DATASETS, VIDEO, WEBCAM, STORED = SOURCES = ("Datasets", "Video", "Webcam", "Stored run")
DELETE_CONFIRMATION = "Delete run {0} with its steps and recorded faces? Its model and datasets stay."
NO_RUN_SELECTED = "choose a stored run from the list; each stream that is played becomes one"
GROUND_TRUTH_CHOICES = [("Unknown", ""), ("Live", "live"), ("Spoof", "spoof")]


class StreamForm:
    """Builds the form's components, and converts their values into a stream."""

    def __init__(self, context: UiContext) -> None:
        self._workspace = context.workspace
        self.source = gr.Radio(SOURCES, value=DATASETS, label="Source", container=False)
        with gr.Row() as adaptation_row:
            self.datasets = context.create_dataset_picker("Datasets, one after another", scale=3)
            self.order = gr.Dropdown([(title, name) for name, title in ORDERS.items()], label="Order", scale=2)
            self.model = context.create_model_picker(scale=2)
            self.methods = gr.Dropdown(
                list(METHODS), value=[DEFAULT_METHOD], multiselect=True, label="Methods to compare", scale=3
            )
            self.label_budget = gr.Number(
                0, label="Labels it may ask for", precision=0, minimum=0, scale=1, min_width=180
            )
        summaries = create_html_panel(_render_method_summaries([DEFAULT_METHOD]), elem_id="stream-methods")
        with gr.Row(visible=False) as frame_source_row:
            with gr.Column():
                self.video = context.create_drop_zone(label="Video", height=120, elem_id="stream-video")
                with gr.Column(visible=False) as webcam_column:
                    self.webcam = Webcam("stream-webcam", continuous="Stream the camera")
            with gr.Column():
                self.ground_truth = gr.Radio(
                    GROUND_TRUTH_CHOICES, value="", label="What is in view", info="For the error curve only."
                )
                self.record = gr.Checkbox(label="Record the faces", info="Otherwise only numbers are kept.")
        with gr.Row(visible=False, equal_height=True) as replay_row:
            self.run = gr.Dropdown([], label="Run", allow_custom_value=True, scale=4)
            self.delete_button = gr.Button("Delete this run", size="md")
        with gr.Accordion("Settings", open=False) as settings, gr.Row():
            self.seed = gr.Number(0, label="Seed", precision=0, minimum=0)
            self.changes = gr.Textbox("", label="Constants", placeholder="batch_size=4 alpha=0.9", scale=4)
            defaults = gr.JSON(label="The chosen methods' constants", scale=4, max_height=200)

        for name in ("source", "order", "methods"):
            context.bind_url_parameter(name, getattr(self, name))
        context.bind_url_parameter("run", self.run, parse=int)
        context.bind_url_parameter("ask", self.label_budget, parse=int, serialize=lambda number: number or None)
        context.bind_url_parameter("seed", self.seed, parse=int, serialize=lambda number: number or None)
        context.bind_url_parameter("constants", self.changes)
        self._visible_sources = {
            adaptation_row: (DATASETS, VIDEO, WEBCAM),
            summaries: (DATASETS, VIDEO, WEBCAM),
            settings: (DATASETS, VIDEO, WEBCAM),
            self.datasets: (DATASETS,),
            self.order: (DATASETS,),
            frame_source_row: (VIDEO, WEBCAM),
            self.video: (VIDEO,),
            webcam_column: (WEBCAM,),
            replay_row: (STORED,),
        }
        visibility_listener = self._update_visibility, [self.source, self.run], [*self._visible_sources, self.run]
        self.source.input(*visibility_listener, **ALWAYS_LAST)
        self.open_event = context.on_open(*visibility_listener)
        self.methods.change(_render_method_summaries, self.methods, summaries, **ALWAYS_LAST)
        settings.expand(_get_default_settings, self.methods, defaults, **ALWAYS_LAST)
        self.methods.input(_get_default_settings, self.methods, defaults, **ALWAYS_LAST)
        self.deleted_run_id = gr.State(None)
        """The ID of the most recently deleted run."""
        connect_with_confirmation(
            self.delete_button, DELETE_CONFIRMATION, self._delete_run, [self.run], self.deleted_run_id
        )
        adaptation_inputs = [self.model, self.methods, self.label_budget, self.seed, self.changes]
        self._inputs_by_source: dict[str, list[Any]] = {
            DATASETS: [*adaptation_inputs, self.datasets, self.order],
            VIDEO: [*adaptation_inputs, self.video, self.record, self.ground_truth],
            WEBCAM: [*adaptation_inputs, self.record],  # the ground truth may change during the stream
        }
        self.inputs: set[Any] = {self.source, self.run}.union(*self._inputs_by_source.values())

    def _update_visibility(self, source: str, run: Any) -> dict[Any, Any]:
        updates = {
            component: gr.update(visible=source in sources) for component, sources in self._visible_sources.items()
        }
        return updates | {self.run: self.build_run_dropdown(run) if source == STORED else gr.update(value=None)}

    def compute_key(self, values: dict[Any, Any]) -> str:
        """Return a digest that differs between forms that start different streams. The source is not `STORED`."""
        source = values[self.source]
        return hashlib.sha256(
            repr([source, *(values[field] for field in self._inputs_by_source[source])]).encode()
        ).hexdigest()

    def is_replaying(self, values: dict[Any, Any], *_: Any) -> bool:
        """Return whether the source is a stored run."""
        return values[self.source] == STORED

    def get_run(self, values: dict[Any, Any]) -> int | None:
        """Return the ID of the selected stored run, or None if the list holds none."""
        return int(values[self.run]) if str(values[self.run]).isdecimal() else None

    def build_run_dropdown(self, selected_run: Any = None) -> gr.Dropdown:
        """Return an update that lists the stored runs, with `selected_run` or else the first one selected."""
        from spooflens.app.presentation.stream_titles import format_stream_run_title

        titles = {run.id: format_stream_run_title(run) for run in list_runs(self._workspace, "adapt")}
        choices = [(title, run) for run, title in titles.items()]
        return gr.Dropdown(choices=choices, value=selected_run or next(iter(titles), None))

    def _delete_run(self, choice: Any) -> int:
        if not str(choice).isdecimal():
            raise SpooflensError(NO_RUN_SELECTED)
        delete_run(self._workspace, run := int(choice))
        return run

    def start_player(self, values: dict[Any, Any]) -> "StreamPlayer":
        """Start the stream that the form's `values` describe."""
        from spooflens.app.services.streams.player_factory import start_player

        changes, source_config = (
            parse_setting_overrides(values[self.changes].split()),
            self._build_source_config(values),
        )
        model, methods, label_budget = values[self.model], values[self.methods], values[self.label_budget] or 0
        return start_player(self._workspace, source_config, model, methods, changes, label_budget)

    def _build_source_config(self, values: dict[Any, Any]) -> "SourceConfig":
        from spooflens.app.services.streams.player_factory import (
            DatasetSourceConfig,
            VideoSourceConfig,
            WebcamSourceConfig,
        )

        if values[self.source] == DATASETS:
            return DatasetSourceConfig(values[self.datasets] or [], values[self.order], values[self.seed] or 0)
        if values[self.source] == WEBCAM:
            return WebcamSourceConfig(values[self.record])
        if not values[self.video]:
            raise SpooflensError("drop a video first")
        return VideoSourceConfig(
            require_upload(Path(values[self.video])), values[self.ground_truth] or None, values[self.record]
        )


def _render_method_summaries(methods: list[str]) -> str:
    return render_template("tabs/stream/methods", summaries={name: METHODS[name].summary for name in methods})


def _get_default_settings(methods: list[str]) -> dict[str, Any]:
    return {name: find_method(name).settings.model_dump() for name in methods}
