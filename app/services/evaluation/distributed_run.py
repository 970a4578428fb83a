"""Recording of a run under `torchrun`, where only rank zero writes to the catalog."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from spooflens.core.checkpoints.pretrained import ModelRef
from spooflens.core.inference import distributed as processes
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.runs.records import RunRecorder
from spooflens.data_catalog.storage.workspace import Workspace


class NullRecorder(RunRecorder):
    """The recorder of the ranks other than zero. It writes nothing."""

    def __init__(self, workspace: Workspace, run: int, video_score: Pooling) -> None:
        self.workspace, self.id, self.metrics, self.model = workspace, run, {}, None
        self.video_score = video_score

    def add(self, **tables: Any) -> None:
        pass


@contextmanager
def open_distributed_run(
    workspace: Workspace,
    kind: str,
    settings: dict[str, Any],
    model: ModelRef | None = None,
    datasets: Sequence[Dataset] = (),
    video_score: Pooling = WORST_WINDOW,
) -> Iterator[RunRecorder]:
    """Yield a `RunRecorder` on rank zero, and a `NullRecorder` with the same run ID on the other ranks."""
    settings = settings | {"processes": processes.get_world_size()}
    should_record = processes.is_rank_zero()
    with (
        RunRecorder(workspace, kind, settings, model, datasets, video_score)
        if should_record
        else nullcontext() as recorder
    ):
        run = processes.gather_objects(recorder.id if recorder else 0)[0]
        yield recorder or NullRecorder(workspace, run, video_score)
