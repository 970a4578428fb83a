"""Playback of a stream for one UI session."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from PIL import Image

from spooflens.app.services.streams.adaptation import store_adapted_model
from spooflens.app.services.streams.replay import StepSnapshot, load_model_at_step, load_step_snapshot, rebuild_model
from spooflens.app.services.streams.sources import FrameSource
from spooflens.app.services.streams.stream import AdaptationStream
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.runs.records import find_run
from spooflens.data_catalog.runs.streams import count_steps, find_group_runs
from spooflens.data_catalog.storage.models import check_model_name
from spooflens.data_catalog.storage.workspace import Workspace


class StreamPlayer:
    """A cursor in a stream. Moving past the last computed step computes a new one; earlier steps are read from storage.

    Args:
        workspace: Holds the runs.
        run_ids: The ID of each method's run, by method name.
        stream: The live stream, or None for a replay.
        stored_step_count: The number of steps of a replay.
    """

    def __init__(
        self, workspace: Workspace, run_ids: dict[str, int], stream: AdaptationStream | None, stored_step_count: int = 0
    ) -> None:
        self.workspace, self.run_ids, self.stream = workspace, run_ids, stream
        self.method = next(iter(run_ids))
        self.step = 0
        self.is_playing = False
        self.step_interval = 0.0
        """The minimum number of seconds between steps during playback."""
        self.resume_after_label = False
        """Whether playback was interrupted by a query."""
        self.last_used_time = time.monotonic()
        self.form_key = ""
        """Identifies the form values that started the stream. Empty for a run selected from the stored ones."""
        self.stop_time = -float("inf")
        self._playback_id = 0
        self._stored_step_count = stored_step_count
        self._step_lock = threading.Lock()

    @classmethod
    def from_stream(cls, workspace: Workspace, stream: AdaptationStream) -> Self:
        """Return a player for a live stream, positioned before its first step."""
        return cls(workspace, {method: run.recorder.id for method, run in stream.runs.items()}, stream)

    @classmethod
    def from_stored_run(cls, workspace: Workspace, run_id: int) -> Self:
        """Return a player for a stored run, positioned at its last step."""
        settings = find_run(workspace, run_id).settings
        if not (step_count := count_steps(workspace, run_id)):
            raise SpooflensError(f"run {run_id} has no stored steps")
        player = cls(workspace, find_group_runs(workspace, settings["group"]), None, step_count)
        player.select_run(run_id)
        player.step = step_count
        return player

    def create_replay(self) -> "StreamPlayer":
        """Return a player that reads only the stored steps of the same runs, positioned before the first one."""
        return StreamPlayer(self.workspace, self.run_ids, None, self.computed_step_count)

    @property
    def run_id(self) -> int:
        return self.run_ids[self.method]

    def select_run(self, run_id: int) -> None:
        """Select the run to display, which must be in `run_ids`."""
        self.method = self._get_method(run_id)

    def _get_method(self, run_id: int) -> str:
        return next(method for method, candidate_id in self.run_ids.items() if candidate_id == run_id)

    @property
    def is_open(self) -> bool:
        return self.stream is not None and self.stream.is_open

    @property
    def computed_step_count(self) -> int:
        return self.stream.step_count if self.stream else self._stored_step_count

    @property
    def last_step(self) -> int:
        """The total number of steps if the stream is open and its length is known, or else the number computed."""
        return (self.stream.total_steps if self.stream and self.is_open else None) or self.computed_step_count

    @property
    def query_position(self) -> int | None:
        return self.stream.get_query_position() if self.stream and self.step == self.computed_step_count else None

    @contextmanager
    def acquire_playback(self) -> Iterator[Callable[[], bool]]:
        """Start playback, and yield a predicate that turns false on a pause or when another caller takes over."""
        self._playback_id = playback_id = self._playback_id + 1
        self.is_playing = True
        try:
            yield lambda: self.is_playing and self._playback_id == playback_id
        finally:
            self.is_playing = self.is_playing and self._playback_id != playback_id

    def pause(self) -> None:
        """Stop playback, and do not resume it after a label."""
        self.is_playing = self.resume_after_label = False

    def add_frame(self, image: Image.Image, label: str | None) -> bool:
        """Queue a webcam frame with its ground-truth `label`, if known. Return whether it contains a face."""
        if self.stream is None or not isinstance(self.stream.source, FrameSource):
            raise SpooflensError("this stream takes no camera frames; press Reset")
        return self.stream.source.add_frame(image, label)

    def step_forward(self) -> bool:
        """Advance by one step, computing it if necessary. Return False if there is no next step."""
        with self._step_lock:
            if self.step == self.computed_step_count and not self._compute_next_step():
                return False
            self.step += 1
            return True

    def _compute_next_step(self) -> bool:
        if self.stream is None or not self.stream.is_open:
            return False
        try:
            if not self.stream.step():
                return False
        except BaseException as error:
            self.stream.close(error)
            raise
        if self.stream.step_count == self.stream.total_steps:
            self.stream.close()
        return True

    def seek(self, step: int) -> None:
        """Move to `step`, clamped to the range of computed steps."""
        with self._step_lock:
            self.step = min(max(step, 1), self.computed_step_count)

    def set_user_label(self, position: int, label: str | None) -> None:
        """Label or evict the face at `position`. The player must be at the latest step of an open stream."""
        with self._step_lock:
            if self.stream is None or self.step != self.computed_step_count:
                raise SpooflensError(f"step {self.step} takes no answers: it is not the newest step of an open stream")
            self.stream.set_user_label(position, label)

    def decline_query(self, position: int) -> None:
        """Record that the user cannot label the face at `position`."""
        if self.stream:
            self.stream.decline_query(position)

    def get_snapshot(self) -> StepSnapshot:
        """Return the current step of the selected run, with the pending query."""
        with self._step_lock:
            step, query_position, is_latest_step = (
                self.step,
                self.query_position,
                self.is_open and self.step == self.computed_step_count,
            )
        remaining_queries = self.stream.session.remaining_queries if self.stream else 0
        snapshot = self.read_step(self.run_id, step)
        return replace(
            snapshot, query_position=query_position, remaining_queries=remaining_queries, accepts_labels=is_latest_step
        )

    def read_step(self, run_id: int, step: int) -> StepSnapshot:
        """Return `step` of run `run_id`, without moving the player."""
        self.last_used_time = time.monotonic()
        if self.stream is None:
            return load_step_snapshot(self.workspace, run_id, step)
        self.stream.save()
        return load_step_snapshot(self.workspace, run_id, step, self.stream.runs[self._get_method(run_id)].image_store)

    def save_model(
        self, run_id: int, step: int, name: str, overwrite: bool = False, progress: ProgressCallback = null_progress
    ) -> str:
        """Store the model of run `run_id` after `step`, and return its name. `overwrite` allows an existing name."""
        name = check_model_name(self.workspace, name, overwrite)
        if self.stream:
            self.stream.save()
        if (model := self._get_live_model(run_id, step)) is None:
            model = rebuild_model(self.workspace, find_run(self.workspace, run_id), step, progress)
        store_adapted_model(self.workspace, model, run_id, step, name, overwrite)
        return name

    def prepare_model(self, run_id: int, step: int, progress: ProgressCallback = null_progress) -> None:
        """Cache the model of run `run_id` after `step`, so that `load_model_at_step` need not rebuild it."""
        load_model_at_step(self.workspace, run_id, step, progress, self._get_live_model(run_id, step))

    def _get_live_model(self, run_id: int, step: int) -> TrainedModel | None:
        return self.stream.get_model_at_step(self._get_method(run_id), step) if self.stream else None

    def close(self) -> None:
        """End the stream. Its computed steps remain as a stored run with a result."""
        self.pause()
        self.stop_time = time.monotonic()
        if self.stream:
            self.stream.close()
