"""Run a stream of faces through one or more adaptation methods, and store each step."""

import math
import threading
import time
import uuid
from collections.abc import Sequence
from typing import Self

from spooflens.app.services.streams.batch_encoder import BatchEncoder
from spooflens.app.services.streams.image_store import DiskImageStore, MemoryImageStore
from spooflens.app.services.streams.run import StreamRun
from spooflens.app.services.streams.sources import DatasetSource, FrameSource
from spooflens.core.adaptation.adaptation_session import AdaptationSession
from spooflens.core.adaptation.registry import AdaptationMethod
from spooflens.core.evaluation.prediction_table import EvaluationSummary
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.models.trained_model import TrainedModel
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.data_catalog.storage.workspace import Workspace

SAVE_INTERVAL_SECONDS = 3


class AdaptationStream:
    """A thread-safe stream, with one run for each method. The trunk and neck run once for each face.

    Args:
        workspace: Receives the runs.
        encoder: Runs the source model.
        source: Provides the faces.
        methods: At least one method. All must have the same `batch_size`.
        video_score: How the summaries pool the frame scores of a video.
        label_budget: The maximum number of labels to query.

    Raises:
        UsageError: `methods` or `label_budget` is invalid.
    """

    def __init__(
        self,
        workspace: Workspace,
        encoder: BatchEncoder,
        source: DatasetSource | FrameSource,
        methods: Sequence[AdaptationMethod],
        video_score: Pooling = WORST_WINDOW,
        label_budget: int = 0,
    ) -> None:
        if len(batch_sizes := {method.settings.batch_size for method in methods}) != 1:
            raise UsageError("choose at least one method, and one batch size for all")
        if label_budget < 0:
            raise UsageError(f"the number of questions (ask) cannot be negative; got {label_budget}")
        loaded = encoder.loaded
        self.encoder, self.source, self.batch_size = encoder, source, batch_sizes.pop()
        self.session = AdaptationSession(loaded.model, loaded.engine, methods, label_budget)
        self.id = uuid.uuid4().hex
        self.step_count = 0
        self.is_open = True
        self.runs: dict[str, StreamRun] = {}
        self._user_label_count = 0
        self._last_save_time = time.monotonic()
        self._lock = threading.RLock()
        shared_settings = {
            "engine": loaded.engine.name,
            "group": self.id,
            "steps": self.total_steps,
            "ask": label_budget,
        }
        datasets = source.datasets if isinstance(source, DatasetSource) else []
        for name, method in {method.name: method for method in methods}.items():
            run_settings = (
                source.settings
                | shared_settings
                | {"method": name, "adaptation": method.settings.model_dump(mode="json")}
            )
            recorder = RunRecorder(workspace, "adapt", run_settings, loaded.ref, datasets, video_score)
            stores_images = datasets or source.settings["record"]
            image_store = (
                DiskImageStore(workspace.get_run_directory(recorder.id)) if stores_images else MemoryImageStore()
            )
            self.runs[name] = StreamRun(recorder, loaded.model_info, image_store)

    @property
    def total_steps(self) -> int | None:
        return None if self.source.length is None else math.ceil(self.source.length / self.batch_size)

    def step(self) -> bool:
        """Process the next batch. Return False if the stream is closed or no batch is available."""
        with self._lock:
            if not self.is_open:
                return False
            samples, crops = self.source.read_batch(self.batch_size)
            if not crops:
                return False
            batch = self.encoder.encode_batch(samples.index.tolist(), crops)  # contains no labels
            for method, outcome in self.session.step(batch).items():
                self.runs[method].add_step(self.step_count + 1, batch, samples, outcome)
            self.step_count += 1
            if time.monotonic() - self._last_save_time > SAVE_INTERVAL_SECONDS:
                self.save()
            return True

    def get_query_position(self) -> int | None:
        """Return the stream position of the face whose label is queried, or None."""
        with self._lock:
            remaining_steps = None if self.total_steps is None else self.total_steps - self.step_count
            return self.session.get_query_position(remaining_steps) if self.is_open else None

    def set_user_label(self, position: int, label: str | None) -> None:
        """Label a face of the latest batch or, if `label` is None, evict any face from the memory banks."""
        with self._lock:
            if not self.is_open:
                raise SpooflensError("this stream has ended, so it takes no more answers")
            was_queried = label is not None and position == self.get_query_position()
            self.session.set_user_label(position, label, was_queried)
            self._user_label_count += 1
            for run in self.runs.values():
                run.add_user_label(
                    turn=self._user_label_count, step=self.step_count, position=position, label=label, asked=was_queried
                )

    def skip_query(self, position: int) -> None:
        """Skip a face that has no label in its dataset. The query moves to another face, and uses no budget."""
        with self._lock:
            self.session.user_labels.skip_query(position)

    def decline_query(self, position: int) -> None:
        """Record that the user cannot label the face at `position`. Do nothing unless it is the pending query."""
        with self._lock:
            if position == self.get_query_position():
                self.session.decline_query()

    def save(self) -> None:
        """Write the buffered rows of every run to the catalog."""
        with self._lock:
            for run in self.runs.values():
                run.save()
            self._last_save_time = time.monotonic()

    def get_model_at_step(self, method: str, step: int) -> TrainedModel | None:
        """Return the adapted model of `method` if `step` is the latest step, or else None."""
        with self._lock:
            return self.session.build_model(method) if step == self.step_count else None

    def close(self, error: BaseException | None = None) -> dict[str, tuple[EvaluationSummary, EvaluationSummary]]:
        """End the runs as finished, canceled or, with an `error`, failed.

        Returns:
            The unadapted and the adapted summary of each method. Empty if the stream was already closed.
        """
        with self._lock:
            if not self.is_open:
                return {}
            self.is_open = False
            is_complete = self.total_steps in (None, self.step_count)
            summaries = {}
            for method, run in self.runs.items():
                if is_complete and isinstance(self.source, DatasetSource):
                    run.add_unscored(self.source.unscored)
                run.save()
                summaries[method] = run.summarize(len(self.session.user_labels), self.step_count)
                if error or is_complete:
                    run.recorder.finish_with_exception(error)
                else:
                    run.recorder.finish("cancelled")
            return summaries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)
