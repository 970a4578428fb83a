"""The Score tab: verdicts and maps for uploaded files, pasted images and webcam frames."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from spooflens.app.presentation.chart_utils import to_data_uri
from spooflens.app.presentation.markup import render_notice, render_template
from spooflens.app.services.models.model_store import open_model
from spooflens.app.ui.components.background import ProgressReport, iterate_in_background
from spooflens.app.ui.components.context import ExplainRequest, UiContext
from spooflens.app.ui.components.html_panel import create_html_panel, reveal_on
from spooflens.app.ui.components.webcam import Webcam, decode_webcam_frame
from spooflens.app.ui.gradio_compat.api_responses import drop_path_key
from spooflens.app.ui.gradio_compat.downloads import connect_download
from spooflens.app.ui.gradio_compat.error_handling import handle_errors
from spooflens.app.ui.gradio_compat.event_options import HIDDEN_PROGRESS
from spooflens.app.ui.gradio_compat.expiry import require_state, require_upload
from spooflens.app.ui.gradio_compat.stale_responses import StaleResponseFilter
from spooflens.app.ui.script_loader import load_script
from spooflens.app.ui.tabs.score import corrections
from spooflens.app.ui.tabs.score.batch import score_batch
from spooflens.app.ui.tabs.score.cards import FileCard, ScoreBatch, build_file_card
from spooflens.core.media.image_io import read_image
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.utils.csv_writer import write_csv
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.models import find_model

REDRAW_SECONDS = 1
WELCOME_MESSAGE = (
    "Drop a selfie, and a photo of a face on a screen or on paper. Each face gets a verdict and maps of the evidence."
)
UpdateIterator = Iterator[Any]
BatchesById = dict[str, ScoreBatch]
"""Batches that were canceled or interrupted, by ID."""


def build_score_tab(context: UiContext) -> None:
    """Build the tab's components, their events and the `/score` API endpoint."""
    with gr.Row(equal_height=False):
        with gr.Column(scale=1, min_width=280):
            drop_zone = gr.File(
                label="Photos or videos: drop, choose or paste",
                file_count="multiple",
                height=170,
                elem_id="score-files",
            )
            gr.HTML(js_on_load=load_script("tabs/score/paste"), visible="hidden")
            webcam = Webcam("score-webcam", continuous="Score continuously", snapshot="Take a snapshot")
            examples = create_html_panel(elem_id="score-examples")
            model = context.create_model_picker()
            download = gr.Button("Download the results as CSV", size="md", elem_id="score-download")
        with gr.Column(scale=3, min_width=300, elem_id="score-results"):
            connect_corrections = corrections.build_corrections(context, model)
            results = _ScoreResults(context, model, drop_zone)

    @cache
    def get_example_files() -> list[Path]:
        from spooflens.app.services.datasets.demo import ensure_example_images

        return ensure_example_images(context.workspace)

    def render_examples() -> str:
        thumbnails = [
            (to_data_uri(read_image(file).image, 160), file.stem.replace("-", " ")) for file in get_example_files()
        ]
        return render_template("tabs/score/examples", examples=thumbnails)

    def on_drop(
        name: str, current_batch: ScoreBatch, unfinished: BatchesById, files: list[str], request: gr.Request
    ) -> UpdateIterator:
        batch = ScoreBatch([Path(file) for file in files or []], name)
        yield from results.score(batch, _add_if_running(unfinished, current_batch), request)

    def on_example(
        name: str, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData, request: gr.Request
    ) -> UpdateIterator:
        yield from on_drop(name, current_batch, unfinished, [str(get_example_files()[int(event.pick)])], request)

    def on_frame(
        name: str, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData, request: gr.Request
    ) -> UpdateIterator:
        if event.continuous:
            yield results.score_frame(decode_webcam_frame(event), name, current_batch, unfinished)
        else:
            yield from on_drop(
                name,
                current_batch,
                unfinished,
                [str(context.save_as_upload(decode_webcam_frame(event), "webcam"))],
                request,
            )

    def create_explain_request(event: gr.EventData) -> Any:
        if not event.pick.startswith("explain "):
            return gr.skip()
        _, face_id, model_hash, name = event.pick.split(" ", 3)
        face = context.face_registry.resolve(face_id)
        if find_model(context.workspace, name).hash != model_hash:
            raise SpooflensError(f"the model {name} has been replaced since it gave this verdict; score the file again")
        return ExplainRequest(face, name)

    gr.on([drop_zone.upload, examples.select, results.resume_panel.select], None, js=webcam.get_response_js(stop=True))
    reveal_on([drop_zone.upload, examples.select], "score-results")
    stale_filter, inputs, outputs = results.stale_filter, results.inputs, results.outputs
    stale_filter.on([drop_zone.upload], on_drop, [*inputs, drop_zone], outputs)
    stale_filter.on([examples.select], on_example, inputs, outputs)
    webcam.on_frame(stale_filter.wrap(on_frame, []), inputs, outputs)  # an error is a toast, and pauses the capture
    results.cards.select(
        handle_errors(create_explain_request), None, context.explain_request, trigger_mode="multiple", **HIDDEN_PROGRESS
    )
    connect_corrections(results.cards)
    connect_download(download, write_results, [results.current_batch])
    context.blocks.load(handle_errors(render_examples), None, examples, **HIDDEN_PROGRESS)
    _add_endpoint(context)


class _ScoreResults:
    """The current batch's status and cards. A batch that a newer request interrupts can be resumed."""

    def __init__(self, context: UiContext, model: gr.Dropdown, drop_zone: gr.File) -> None:
        self._context, self._drop_zone, self._upload_holder = context, drop_zone, context.create_upload_holder()
        self.resume_panel = create_html_panel(elem_id="score-unfinished")
        self._status = create_html_panel(elem_id="score-status")
        self.cards = create_html_panel(render_notice(WELCOME_MESSAGE), elem_id="score-cards")
        self.current_batch, self._unfinished = gr.State(ScoreBatch()), gr.State({})
        self.inputs = [model, self.current_batch, self._unfinished]
        self.outputs = [self.resume_panel, self._status, self.cards, self.current_batch, self._unfinished, drop_zone]
        self.stale_filter = StaleResponseFilter(error_panel=self.cards)

        def is_running(name: str, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData) -> bool:
            return current_batch.is_running and current_batch.id == event.pick

        def is_resume(
            name: str, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData, request: gr.Request
        ) -> bool:
            return event.pick.startswith("resume ")

        self.stale_filter.on([model.change], self._score_again, self.inputs, self.outputs)
        self.stale_filter.on([self._status.select], self._cancel, self.inputs, self.outputs, when=is_running)
        self.stale_filter.on([self.resume_panel.select], self._resume, self.inputs, self.outputs, when=is_resume)
        self.resume_panel.select(
            self._discard, self.inputs[1:], [self.resume_panel, self._unfinished], **HIDDEN_PROGRESS
        )

    def score(self, batch: ScoreBatch, unfinished: BatchesById, request: gr.Request) -> UpdateIterator:
        """Yield the updates that show `batch` while it is scored. Closing the generator cancels the work."""
        for file in batch.pending_files:
            require_upload(file)
        batch = replace(batch, is_running=bool(batch.pending_files))
        self._hold_uploads(batch, unfinished, request)
        # Clear the drop zone immediately, or the next upload would be appended to these files.
        yield self._show_unfinished(unfinished) | self._show_batch(batch) | {self.cards: "", self._drop_zone: None}
        ended, drawn_at = threading.Event(), time.monotonic()
        self._context.uploads.keep_while(lambda: not ended.is_set(), batch.files)
        steps = iterate_in_background(partial(score_batch, self._context.workspace, self._context.face_registry, batch))
        has_new_cards = False
        cards: list[FileCard] = []
        try:
            for step in steps:
                if isinstance(step, ProgressReport):
                    report, is_due = step, True
                else:
                    report, (batch, cards, is_due), has_new_cards = ProgressReport(), step, True
                if not is_due and time.monotonic() - drawn_at < REDRAW_SECONDS:
                    yield gr.skip()  # a newer request can stop this one only at a yield
                    continue
                update = self._show_batch(batch, len(cards), report)
                if has_new_cards:
                    update[self.cards] = render_template("tabs/score/cards", cards=cards, batch=batch)
                drawn_at, has_new_cards = time.monotonic(), False
                yield update
        finally:
            steps.close()
            ended.set()

    def score_frame(
        self, image: Image.Image, name: str, current_batch: ScoreBatch, unfinished: BatchesById
    ) -> dict[Any, Any]:
        """Return the update for a frame of continuous webcam capture. It has no file, so its card has no buttons or
        maps.
        """
        loaded_model = open_model(self._context.workspace, name)
        frame = Pipeline(loaded_model.scorer).score_image(image, "webcam")
        batch = ScoreBatch((), name, 1, [result.as_dict() for result in frame.results], id="webcam")
        update = {
            self.cards: render_template(
                "tabs/score/cards", cards=[build_file_card(frame, loaded_model.model_info)], batch=batch
            )
        }
        if current_batch.id != batch.id:
            update |= self._show_unfinished(_add_if_running(unfinished, current_batch)) | {self._status: ""}
        return update | {self.current_batch: batch}

    def _score_again(
        self, name: str, current_batch: ScoreBatch, unfinished: BatchesById, request: gr.Request
    ) -> UpdateIterator:
        if current_batch.files:
            yield from self.score(
                ScoreBatch(current_batch.files, name), _remove_batch(unfinished, current_batch.id), request
            )

    def _cancel(
        self, name: str, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData
    ) -> dict[Any, Any]:
        return self._show_unfinished(_add_if_running(unfinished, current_batch)) | self._show_batch(
            replace(current_batch, is_running=False)
        )

    def _resume(
        self, name: str, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData, request: gr.Request
    ) -> UpdateIterator:
        """Resume a batch, or restart it if its model is no longer selected or has been replaced."""
        batch = require_state(unfinished.get(event.pick.removeprefix("resume ")))
        others = _remove_batch(_add_if_running(unfinished, current_batch), batch.id)
        is_same_model = (name, find_model(self._context.workspace, name).hash) == (batch.model, batch.model_hash)
        yield from self.score(batch if is_same_model else ScoreBatch(batch.files, name), others, request)

    def _discard(
        self, current_batch: ScoreBatch, unfinished: BatchesById, event: gr.EventData, request: gr.Request
    ) -> Any:
        if not event.pick.startswith("discard "):
            return gr.skip()
        others = _remove_batch(unfinished, event.pick.removeprefix("discard "))
        self._hold_uploads(current_batch, others, request)
        return self._show_unfinished(others)

    def _hold_uploads(self, current: ScoreBatch, unfinished: BatchesById, request: gr.Request) -> None:
        self._upload_holder([file for batch in (current, *unfinished.values()) for file in batch.files], request)

    def _show_unfinished(self, unfinished: BatchesById) -> dict[Any, Any]:
        return {
            self._unfinished: unfinished,
            self.resume_panel: render_template("tabs/score/unfinished", batches=unfinished.values()),
        }

    def _show_batch(
        self, batch: ScoreBatch, card_count: int | None = None, report: ProgressReport | None = None
    ) -> dict[Any, Any]:
        status = render_template(
            "tabs/score/status", batch=batch, card_count=card_count, report=report or ProgressReport()
        )
        return {self.current_batch: batch, self._status: status}


def _add_if_running(unfinished: BatchesById, batch: ScoreBatch) -> BatchesById:
    return unfinished | {batch.id: batch} if batch.is_running else unfinished


def _remove_batch(unfinished: BatchesById, batch_id: str) -> BatchesById:
    return {other_id: batch for other_id, batch in unfinished.items() if other_id != batch_id}


def write_results(directory: Path, batch: ScoreBatch) -> Path:
    """Write the batch as a CSV file in `directory`. A pending file gets a row with the status `not scored yet`."""
    require_state(batch.model)
    if not batch.rows:
        raise SpooflensError("nothing has been scored yet")
    empty_row = dict.fromkeys(batch.rows[0])
    pending_rows = [empty_row | {"path": file.name, "status": "not scored yet"} for file in batch.pending_files]
    file = directory / (f"scores-{batch.done_count}-of-{len(batch.files)}.csv" if pending_rows else "scores.csv")
    with file.open("w", newline="", encoding="utf-8-sig") as stream:
        write_csv(stream, [*empty_row, "model"], ([*row.values(), batch.model] for row in [*batch.rows, *pending_rows]))
    return file


def _add_endpoint(context: UiContext) -> None:
    def score(file: str, model: str) -> list[dict[str, Any]]:
        """Score a photo or video. Gives the rows of `spooflens score`: one per face, largest first."""
        from spooflens.app.services.scoring import files

        results = files.score_paths(files.load_pipeline(model, context.workspace), [Path(file)])
        rows = [result.as_dict() for result in results]
        context.uploads.release([file])
        return list(map(drop_path_key, rows))

    inputs = [gr.File(visible=False), gr.Textbox("starter", visible=False)]
    gr.Button(visible=False).click(handle_errors(score), inputs, gr.JSON(visible=False), api_name="score")
