"""The Stream tab: play, pause, step and rewind test-time adaptation, and label the faces that it queries."""

import html
import json
import time
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gradio as gr
from PIL import Image

from spooflens.app.presentation.control_labels import format_ui_error
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.explanations.faces import FaceRef
from spooflens.app.ui.components.context import ExplainRequest, UiContext
from spooflens.app.ui.components.html_panel import create_html_panel
from spooflens.app.ui.components.progress_bar import create_progress_callback
from spooflens.app.ui.components.webcam import decode_webcam_frame
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import (
    ALWAYS_LAST,
    HIDDEN_PROGRESS,
    SKIP_VALIDATION,
    get_spinner_options,
)
from spooflens.app.ui.gradio_compat.plot import create_plot
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.script_loader import load_script
from spooflens.app.ui.tabs.stream.board import load_face_crop, render_stream_board, render_stream_status
from spooflens.app.ui.tabs.stream.charts import MAX_CHARTS, plot_stream_charts
from spooflens.app.ui.tabs.stream.form import NO_RUN_SELECTED, STORED, WEBCAM, StreamForm
from spooflens.app.ui.tabs.stream.player_registry import PlayerRegistry
from spooflens.app.ui.tabs.stream.shown_step import ShownStep
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.labels import CLASSES
from spooflens.data_catalog.runs.streams import has_model_updates

if TYPE_CHECKING:
    from spooflens.app.services.streams.player import StreamPlayer

PLAY, PAUSE = "▶ Play", "❚❚ Pause"
SPEEDS = [("Slow", 3.0), ("Normal", 1.0), ("Fastest", 0.0)]  # minimum seconds between steps
HINT = "Press Play to watch the model adapt to a stream, batch by batch, without its labels."
REQUEST_FAILED = (
    "The request failed. The stream's steps so far are under “Stored run”. If the server has restarted, reload the"
    " page; otherwise its log has the cause."
)
STREAM_LOST = (
    "The stream of run {run} has ended, because the server restarted or this page was idle or offline. Its steps are"
    " stored, and can be replayed and saved. For a new stream, press Reset and then Play."
)
NOTHING_SHOWN = "no stream is shown; press Play"
LATE_FRAME_SECONDS = 2  # a frame that is in flight when Stop is pressed must not start a new stream
ComponentValues = dict[Any, Any]


def build_stream_tab(context: UiContext) -> None:
    """Build the Stream tab."""
    context.create_demo_prompt(
        "There is no dataset yet. Build the demo, import one on the Data tab, or use a video or the webcam."
    )
    StreamTab(context)


class StreamTab:
    """The tab's components and event handlers. All sessions share one instance."""

    def __init__(self, context: UiContext) -> None:
        self.context, self.players = context, PlayerRegistry()
        self.form = form = StreamForm(context)
        with gr.Row(elem_id="stream-controls"):
            button_options: dict[str, Any] = {"size": "md", "scale": 0, "min_width": 68}
            self.play_button = gr.Button(
                PLAY, variant="primary", size="md", scale=0, min_width=104, elem_id="stream-play"
            )
            back, forward, stop, reset = (
                gr.Button(title, **button_options) for title in ("Back", "Step", "Stop", "Reset")
            )
            self.slider = gr.Slider(
                0, 1, 0, step=1, label="Step", container=False, scale=4, buttons=[], elem_id="stream-slider"
            )
            self.speed = gr.Dropdown(SPEEDS, value=1.0, label="Speed", container=False, scale=0, min_width=120)
        self.status = create_html_panel(render_notice(HINT), elem_id="stream-status")
        self.shown_run = gr.Radio([], label="Method in view", container=False, visible=False)
        # An HTML component, so that a failure empties it together with the board.
        self.shown_step = gr.HTML("", html_template="", visible="hidden")
        self.board = gr.HTML(
            js_on_load=load_script("tabs/stream/board"), apply_default_css=False, elem_id="stream-board"
        )
        with gr.Row(elem_id="stream-charts"):
            self.charts = [create_plot(elem_id=f"stream-chart-{index + 1}") for index in range(MAX_CHARTS)]
        with gr.Column(visible=False) as self.save_section:
            create_html_panel(render_template("tabs/stream/help"))
            with gr.Row(elem_id="stream-saving"):
                name = gr.Textbox(
                    "", placeholder="A name for the model at this step", label="Model name", container=False, scale=3
                )
                replace = gr.Checkbox(label="Replace", container=False, scale=0, min_width=110)
                save = gr.Button("Save this model", size="md")
        self.outputs = [
            self.play_button,
            self.slider,
            self.status,
            self.shown_run,
            self.shown_step,
            self.board,
            self.save_section,
        ]
        self.outputs += self.charts
        response_filter = StaleResponseFilter(error_panel=self.status)

        def bind_events(triggers: list[Any], callback: Any, inputs: Any = None, **options: Any) -> None:
            for event in response_filter.on(
                triggers, callback, inputs, self.outputs, concurrency_limit=None, **options
            ):
                event.failure(
                    lambda: (PLAY, render_notice(REQUEST_FAILED, "error")),
                    None,
                    [self.play_button, self.status],
                    **HIDDEN_PROGRESS,
                )

        selection: set[Any] = {form.source, form.run, self.shown_step}
        stop.click(None, js=form.webcam.get_response_js(stop=True))
        bind_events([self.play_button.click], self.toggle_playback, form.inputs | selection | {self.speed})
        bind_events([forward.click], self.step_forward, form.inputs | selection)
        bind_events([back.click], self.step_back, selection)
        bind_events([stop.click], self.stop, selection)
        bind_events([reset.click], self.reset, selection)
        bind_events(
            [self.slider.input], self.seek, selection | {self.slider}, trigger_mode="always_last", **SKIP_VALIDATION
        )
        follow_method = f"(run, source, selected) => source === {json.dumps(STORED)} ? run : selected"
        self.shown_run.input(None, [self.shown_run, form.source, form.run], form.run, js=follow_method)
        bind_events([self.shown_run.input], self.show_method, selection | {self.shown_run}, **SKIP_VALIDATION)
        bind_events([self.board.submit], self.handle_label_action, selection, when=self._is_selection_shown)
        bind_events([form.source.change], self.show_source, selection)
        bind_events([form.run.change, form.open_event.then], self.show_source, selection, when=form.is_replaying)
        gr.on([field.change for field in form.inputs], self.pause_if_outdated, form.inputs, **ALWAYS_LAST)
        form.deleted_run_id.change(
            handle_errors(self.remove_deleted_run),
            selection | {form.deleted_run_id},
            [form.run, *self.outputs],
            **HIDDEN_PROGRESS,
        )
        self.speed.change(self.set_speed, self.speed, **HIDDEN_PROGRESS)
        form.webcam.on_frame(self.on_frame, form.inputs, self.outputs)
        save.click(
            handle_errors(self.save_model),
            [self.shown_step, name, replace],
            [name, replace, context.workspace_changed],
            **get_spinner_options(name),
        )
        self.board.select(
            handle_errors(self.explain_face),
            self.shown_step,
            context.explain_request,
            **get_spinner_options(self.status),
        )
        context.blocks.unload(self.close_session)

    def _open_run(self, run_id: int, shown: ShownStep | None, request: gr.Request) -> "StreamPlayer":
        """Return the session's player for `run_id`. If the server has none, replay the run from the `shown` step."""

        def start_replay() -> "StreamPlayer":
            from spooflens.app.services.streams.player import StreamPlayer

            player = StreamPlayer.from_stored_run(self.context.workspace, run_id)
            if shown and shown.run in player.run_ids.values():
                player.seek(shown.step)
                player.form_key = shown.form_key
                if shown.is_open:
                    gr.Warning(STREAM_LOST.format(run=shown.run), duration=None)
            return player

        player = self.players.open_run(request.session_hash, run_id, start_replay)
        player.select_run(run_id)
        return player

    def _open_selected(self, values: ComponentValues, request: gr.Request) -> "StreamPlayer":
        """Return the player that the controls move: the selected stored run, or else the displayed stream."""
        shown = ShownStep.parse(values[self.shown_step])
        if self.form.is_replaying(values):  # the dropdown is ahead of the display while a run is being rendered
            if (run := self.form.get_run(values)) is None:
                raise SpooflensError(NO_RUN_SELECTED)
            return self._open_run(run, shown, request)
        if shown:
            return self._open_run(shown.run, shown, request)
        if player := self.players.get_stream(request.session_hash):
            return player
        raise SpooflensError(NOTHING_SHOWN)

    def _open_shown(self, shown_text: str, request: gr.Request) -> tuple["StreamPlayer", ShownStep]:
        if (shown := ShownStep.parse(shown_text)) is None:
            raise SpooflensError(NOTHING_SHOWN)
        return self._open_run(shown.run, shown, request), shown

    def _find_for_form(self, values: ComponentValues, request: gr.Request) -> "StreamPlayer | None":
        if self.form.is_replaying(values):
            return self.players.find_by_run(request.session_hash, self.form.get_run(values))
        return self.players.find_by_form(request.session_hash, self.form.compute_key(values))

    def _resume_for_form(self, values: ComponentValues, request: gr.Request) -> "StreamPlayer | None":
        """Return the player that Play and Step continue, or None if the form describes a new stream."""
        if self.form.is_replaying(values):
            return self._open_selected(values, request)
        if player := self._find_for_form(values, request):
            return player
        shown = ShownStep.parse(values[self.shown_step])
        if shown is None or shown.form_key != self.form.compute_key(values):
            return None
        was_reset = self.players.find_by_run(request.session_hash, shown.run) is not None
        return None if was_reset else self._open_run(shown.run, shown, request)

    def _open_stream(self, values: ComponentValues, request: gr.Request) -> "StreamPlayer":
        form_key = self.form.compute_key(values)
        return self.players.open_stream(request.session_hash, form_key, lambda: self.form.start_player(values))

    def _is_selection_shown(self, values: ComponentValues, *_: Any) -> bool:
        shown = ShownStep.parse(values[self.shown_step])
        return shown is not None and (not self.form.is_replaying(values) or shown.run == self.form.get_run(values))

    def _render_step(self, player: "StreamPlayer") -> ComponentValues:
        if not player.step:
            return self._render_empty(HINT)
        snapshot = player.get_snapshot()
        shown = ShownStep(
            run=snapshot.run.id, step=snapshot.step["step"], form_key=player.form_key, is_open=player.is_open
        )
        charts = [chart.to_json() for chart in plot_stream_charts(snapshot, player.last_step)]
        return dict(zip(self.charts, charts + [""] * MAX_CHARTS, strict=False)) | {
            self.play_button: PAUSE if player.is_playing else PLAY,
            self.slider: gr.Slider(value=shown.step, maximum=max(player.last_step, 1)),
            self.status: render_stream_status(snapshot, player.last_step),
            self.shown_run: gr.Radio(list(player.run_ids.items()), value=shown.run, visible=len(player.run_ids) > 1),
            self.shown_step: shown.model_dump_json(),
            self.board: render_stream_board(snapshot),
            self.save_section: gr.Column(visible=True),
        }

    def toggle_playback(self, values: ComponentValues, request: gr.Request) -> Iterator[ComponentValues]:
        """Pause the stream if it is playing. Otherwise play it, opening it first if none matches the form."""
        if (player := self._resume_for_form(values, request)) is None:
            if values[self.form.source] == WEBCAM:
                raise SpooflensError("turn the webcam on, then press “Stream the camera”")
            yield self._render_empty("Starting the stream…")
            player = self._open_stream(values, request)
        elif player.is_playing:
            player.pause()
            yield self._render_step(player)
            return
        if player.step == player.last_step:
            player.step = 0
        player.step_interval = values[self.speed]
        yield from self._run_playback(player)

    def _run_playback(self, player: "StreamPlayer") -> Iterator[ComponentValues]:
        player.resume_after_label = False
        with player.acquire_playback() as is_current_playback:
            yield {self.play_button: PAUSE}
            try:
                while is_current_playback() and player.step_forward():
                    next_step_time = time.monotonic() + player.step_interval
                    if player.query_position is not None:
                        player.is_playing, player.resume_after_label = False, True
                    yield self._render_step(player)
                    while (
                        is_current_playback() and player.step < player.last_step and time.monotonic() < next_step_time
                    ):
                        time.sleep(0.05)
            except (SpooflensError, OSError):
                yield {self.play_button: PLAY}
                raise
        yield {self.play_button: PLAY}

    def pause_if_outdated(self, values: ComponentValues, request: gr.Request) -> None:
        """Pause each of the session's players that does not match the form's values."""
        current = self._find_for_form(values, request)
        for player in self.players.get_all(request.session_hash):
            if player is not current:
                player.pause()

    def set_speed(self, step_interval: float, request: gr.Request) -> None:
        """Set the interval between steps for all of the session's players."""
        for player in self.players.get_all(request.session_hash):
            player.step_interval = step_interval

    def step_forward(self, values: ComponentValues, request: gr.Request) -> ComponentValues:
        """Pause and advance one step, opening a stream first if none matches the form."""
        player = self._resume_for_form(values, request) or self._open_stream(values, request)
        player.pause()
        player.step_forward()
        return self._render_step(player)

    def step_back(self, values: ComponentValues, request: gr.Request) -> ComponentValues:
        """Pause and show the previous step."""
        player = self._open_selected(values, request)
        player.pause()
        player.seek(player.step - 1)
        return self._render_step(player)

    def stop(self, values: ComponentValues, request: gr.Request) -> ComponentValues:
        """Close the selected stream and show its last computed step."""
        player = self._open_selected(values, request)
        player.close()
        player.seek(player.computed_step_count)
        return self._render_step(player)

    def seek(self, values: ComponentValues, request: gr.Request) -> Iterator[ComponentValues]:
        """Move to the slider's step. The slider is not updated on arrival, because the user may have moved it again."""
        if not isinstance(step := values[self.slider], int | float):  # the number input is being edited
            return
        player = self._open_selected(values, request)
        player.pause()
        player.seek(target_step := min(int(step), player.last_step))
        with player.acquire_playback() as is_current_playback:
            while player.step < target_step and is_current_playback() and player.step_forward():
                yield {
                    self.play_button: PAUSE,
                    self.status: render_template("tabs/stream/catching_up", step=player.step, target_step=target_step),
                }
        yield self._render_step(player) | ({self.slider: gr.skip()} if player.step == step else {})

    def show_method(self, values: ComponentValues, request: gr.Request) -> Iterator[ComponentValues]:
        """Display the run of the method that is selected among the compared methods."""
        shown = ShownStep.parse(values[self.shown_step])
        yield from self._show_player(self._open_run(int(values[self.shown_run]), shown, request))

    def show_source(self, values: ComponentValues, request: gr.Request) -> Iterator[ComponentValues]:
        """Display the selected stored run or, for any other source, the session's own stream."""
        if self.form.is_replaying(values) and not values[self.form.run]:
            yield self._render_empty(f"{NO_RUN_SELECTED.capitalize()}.")
        elif self.form.is_replaying(values):
            yield from self._show_player(self._open_selected(values, request))
        elif player := self.players.get_stream(request.session_hash):
            player.pause()
            yield self._render_step(player)
        else:
            yield self._render_empty(HINT)

    def _show_player(self, player: "StreamPlayer") -> Iterator[ComponentValues]:
        if not player.step and not player.is_playing:
            player.seek(player.computed_step_count)
        yield self._render_step(player)
        if player.is_playing:
            yield from self._run_playback(player)

    def handle_label_action(
        self, values: ComponentValues, event: gr.EventData, request: gr.Request
    ) -> Iterator[ComponentValues]:
        """Handle a click that labels a face, evicts it from the memory bank, or declines a query."""
        player, _ = self._open_shown(values[self.shown_step], request)
        player.is_playing = False
        try:
            if event.action == "pass":
                player.decline_query(int(event.position))
            else:
                player.set_user_label(int(event.position), event.action if event.action in CLASSES else None)
        except SpooflensError as error:
            gr.Warning(html.escape(format_ui_error(error)))
        yield self._render_step(player)
        if player.resume_after_label and player.query_position is None:
            yield from self._run_playback(player)

    def on_frame(self, values: ComponentValues, event: gr.EventData, request: gr.Request) -> ComponentValues:
        """Add a webcam frame to the stream and display the next step once a batch is complete."""
        if values[self.form.source] != WEBCAM:
            return gr.skip()
        if (player := self.players.get_stream(request.session_hash)) and not player.is_open:
            if time.monotonic() - player.stop_time < LATE_FRAME_SECONDS:
                return gr.skip()
            self.close_session(request)
        player = self._open_stream(values, request)
        if player.query_position is not None:
            return gr.skip()
        if not player.add_frame(decode_webcam_frame(event), values[self.form.ground_truth] or None):
            return gr.skip() if player.step else self._render_empty("No face is in view.")
        player.seek(player.computed_step_count)
        if player.step_forward():
            return self._render_step(player)
        return gr.skip() if player.step else self._render_empty("Collecting the first batch…")

    def _render_empty(self, status: str) -> ComponentValues:
        return dict.fromkeys([self.shown_step, self.board, *self.charts], "") | {
            self.play_button: PLAY,
            self.slider: gr.Slider(value=0),
            self.status: render_notice(status),
            self.shown_run: gr.Radio(visible=False),
            self.save_section: gr.Column(visible=False),
        }

    def reset(self, values: ComponentValues, request: gr.Request) -> ComponentValues:
        """Reset the displayed stream and clear the view."""
        shown, session = ShownStep.parse(values[self.shown_step]), request.session_hash
        session_stream = None if self.form.is_replaying(values) else self.players.get_stream(session)
        if player := self.players.find_by_run(session, shown.run) if shown else session_stream:
            self.players.reset(session, player)
        return self._render_empty(HINT)

    def remove_deleted_run(self, values: ComponentValues, request: gr.Request) -> ComponentValues:
        """Remove the deleted run from the list and the view. Another run that is selected or open stays."""
        deleted, selected = values[self.form.deleted_run_id], self.form.get_run(values)
        if player := self.players.find_by_run(request.session_hash, deleted):
            self.players.close_player(request.session_hash, player)
        shown = ShownStep.parse(values[self.shown_step])
        update = self._render_empty(HINT) if shown and shown.run == deleted else {}
        return update | {self.form.run: self.form.build_run_dropdown(None if selected == deleted else selected)}

    def close_session(self, request: gr.Request) -> None:
        """Close the players of the browser session that sent `request`."""
        self.players.close_session(request.session_hash)

    def save_model(
        self, shown_text: str, name: str, replace: bool, request: gr.Request, progress: gr.Progress = gr.Progress()
    ) -> tuple[str, bool, str]:
        """Save the adapted model at the displayed step under `name`."""
        player, shown = self._open_shown(shown_text, request)
        name = player.save_model(shown.run, shown.step, name, replace, create_progress_callback(progress))
        message = f"Saved the model as “{name}”, from run {shown.run} at step {shown.step}."
        if not has_model_updates(self.context.workspace, shown.run, shown.step):
            message += " No update was made by then, so it gives the source model's scores."
        gr.Info(html.escape(message))
        return "", False, uuid.uuid4().hex

    def explain_face(
        self, shown_text: str, event: gr.EventData, request: gr.Request, progress: gr.Progress = gr.Progress()
    ) -> Any:
        """Pause at the displayed step and explain the face at `event.position`."""
        player, shown = self._open_shown(shown_text, request)
        player.pause()
        player.seek(shown.step)
        snapshot, position = player.read_step(shown.run, shown.step), int(event.position)
        face = next((row["sample"] for row in snapshot.batch if row["position"] == position), None)
        if face is None:
            if (crop := load_face_crop(snapshot, position)) is None:
                raise SpooflensError("this face was not kept; tick “Record the faces” before a stream begins")
            face = FaceRef(self.context.save_as_upload(Image.fromarray(crop), f"crop-of-face-{position + 1}"))
        try:
            player.prepare_model(shown.run, shown.step, create_progress_callback(progress))
        except SpooflensError as error:
            gr.Warning(html.escape(f"Only the unadapted model is shown: {format_ui_error(error)}"))
            return ExplainRequest(face, snapshot.run.model)
        return ExplainRequest(face, snapshot.run.model, shown.run, shown.step)
