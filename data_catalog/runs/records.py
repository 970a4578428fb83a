"""Stored runs: their settings, status, metrics and predictions."""

import json
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from importlib.metadata import version
from typing import Any, Self

import pandas as pd

from spooflens.core.checkpoints.pretrained import STARTER, ModelRef, get_pretrained_model
from spooflens.core.evaluation.video_scores import RunScoreAccumulator
from spooflens.core.metrics.temporal_pooling import WORST_WINDOW, Pooling
from spooflens.core.utils.errors import CanceledError, SpooflensError, format_error
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.cleanup import is_running, mark_interrupted, remove_partial_files
from spooflens.data_catalog.storage.owned_files import RUN_FILES, remove_empty_directory, remove_owned_files
from spooflens.data_catalog.storage.workspace import Workspace, insert_rows

RUN_TABLES = (
    "predictions",
    "video_scores",
    "training_steps",
    "stream_steps",
    "stream_faces",
    "stream_losses",
    "stream_answers",
)
JSON_COLUMNS = ("settings", "metrics", "versions")
SAMPLE_COLUMNS = ["dataset", "path", "frame", "label", "attack", "subject", "domain", "video", "scene", "status"]


@dataclass(frozen=True)
class Run:
    """A row of the view `runs`. The field names are column names."""

    id: int
    kind: str
    status: str
    model: str | None
    model_hash: str | None
    datasets: list[str]
    dataset_ids: list[str]
    settings: dict[str, Any]
    metrics: dict[str, Any]
    error: str | None
    started: datetime
    versions: dict[str, str] = field(default_factory=dict)
    unit: str | None = None
    """The unit of its rates, as in `EvaluationSummary`."""
    video_score: Pooling | None = None
    model_title: str | None = None
    """`model`, followed by a hash prefix if that name now refers to a different model."""


class RunRecorder:
    """Records a run in progress.

    It holds a lock until the run ends, so a `running` run whose lock is free was interrupted. As a context manager, it
    finishes the run with a status that reflects any exception.

    Attributes:
        id: The run ID.
        metrics: Stored as JSON when the run finishes.
        model: The run's model. It may be assigned until the run finishes.
    """

    def __init__(
        self,
        workspace: Workspace,
        kind: str,
        settings: dict[str, Any],
        model: ModelRef | None = None,
        datasets: Sequence[Dataset] = (),
        video_score: Pooling = WORST_WINDOW,
    ) -> None:
        remove_partial_files(workspace)
        self.workspace = workspace
        self.metrics: dict[str, Any] = {}
        self.model, self.video_score = model, video_score
        self._scores = RunScoreAccumulator(video_score)
        versions = _get_package_versions()
        with workspace.session():
            self.id: int = workspace.fetch_value("SELECT nextval('store.run_ids')")
            self._lock = workspace.lock(f"run-{self.id}")
            self._lock.acquire()
            workspace.make_private(workspace.get_run_directory(self.id))
            workspace.execute(
                """INSERT INTO store.runs
                (id, kind, status, model, model_hash, datasets, dataset_ids, settings, versions, started)
                VALUES (?, ?, 'running', ?, ?, ?, ?, ?, ?, ?)""",
                self.id,
                kind,
                *self._get_model_columns(),
                [dataset.name for dataset in datasets],
                [dataset.id for dataset in datasets],
                json.dumps(settings),
                versions,
                datetime.now(),
            )

    def add(self, **tables: pd.DataFrame | Sequence[dict[str, Any]]) -> None:
        """Append rows to any of `RUN_TABLES` in one transaction. `video_scores` is derived from `predictions`."""
        added = {table: pd.DataFrame(rows) for table, rows in tables.items()}
        if scored := len(added.get("predictions", ())):
            added["video_scores"] = self._scores.add(added["predictions"], added.get("stream_faces"))
        with self.workspace.transaction() as database:
            for table, rows in added.items():
                insert_rows(database, table, rows.assign(run=self.id))
            if scored:
                database.execute(
                    "UPDATE store.runs SET unit = ?, video_score = ? WHERE id = ?",
                    [*self._scores.unit_and_pooling, self.id],
                )

    def finish(self, status: str = "finished", error: str | None = None) -> None:
        """Store `status`, `error`, the metrics and the model, and release the lock."""
        try:
            self.workspace.execute(
                """UPDATE store.runs SET status = ?, error = ?, metrics = ?, model = ?, model_hash = ?, ended = ?
                WHERE id = ?""",
                status,
                error,
                json.dumps(self.metrics),
                *self._get_model_columns(),
                datetime.now(),
                self.id,
            )
        finally:
            remove_empty_directory(self.workspace.get_run_directory(self.id))
            self.workspace.remove_lock(f"run-{self.id}")
            self._lock.release()

    def _get_model_columns(self) -> tuple[str | None, str | None]:
        return (self.model.name, self.model.hash) if self.model else (None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self.finish_with_exception(error)

    def finish_with_exception(self, error: BaseException | None) -> None:
        """Finish the run with the status that `error` implies. None means success."""
        if error is None:
            self.finish()
        elif isinstance(error, CanceledError | KeyboardInterrupt):
            self.finish("cancelled")
        else:
            # Every interface displays the stored message, so it names no parameter.
            self.finish(
                "failed", format_error(error, lambda _: None) if isinstance(error, SpooflensError) else str(error)
            )


@cache
def _get_package_versions() -> str:
    packages = {name: version(name) for name in ("spooflens", "torch", "open_clip_torch", "duckdb", "pillow")}
    return json.dumps(packages | {"python": platform.python_version()})


def build_prediction_rows(samples: pd.DataFrame, p_live: Sequence[float], threshold: float) -> pd.DataFrame:
    """Return rows for the table `predictions`, with the index of `samples` as `position`. NaN is stored as null."""
    columns = samples.reindex(columns=["id", *SAMPLE_COLUMNS]).rename(columns={"id": "sample"})
    return columns.assign(position=samples.index, p_live=p_live, threshold=threshold)


def list_runs(workspace: Workspace, kind: str | None = None, limit: int = 200) -> list[Run]:
    """Return up to `limit` runs, newest first, optionally of one `kind`."""
    return _fetch_runs(workspace, "kind = coalesce(?, kind) ORDER BY id DESC LIMIT ?", kind, limit)


def find_run(workspace: Workspace, run: int) -> Run:
    """Return the run with the ID `run`, or raise `SpooflensError`."""
    if runs := _fetch_runs(workspace, "id = ?", run):
        return runs[0]
    raise SpooflensError(f"there is no run {run}")


def build_titled_runs_sql() -> str:
    """Return a subquery of the view `runs` with `model_title`. The starter's hash is not in the catalog."""
    return f"""(
        WITH named AS (
            SELECT name, hash FROM store.models UNION ALL VALUES ('{STARTER}', '{get_pretrained_model().hash}')
        )
        SELECT runs.*,
            CASE WHEN hash != model_hash THEN format('{{}} (earlier, {{}})', model, model_hash[:8]) ELSE model END
            AS model_title
        FROM runs LEFT JOIN named ON name = model
    )"""


def _fetch_runs(workspace: Workspace, condition: str, *parameters: Any) -> list[Run]:
    with workspace.session():
        mark_interrupted(workspace)
        columns = ", ".join(Run.__annotations__)
        rows = workspace.fetch_rows(f"SELECT {columns} FROM {build_titled_runs_sql()} WHERE {condition}", *parameters)
    return [Run(**row | {name: json.loads(row[name] or "{}") for name in JSON_COLUMNS}) for row in rows]


def read_predictions(workspace: Workspace, run: int) -> pd.DataFrame:
    """Return the predictions of `run`, ordered by position."""
    return workspace.fetch_dataframe("SELECT * FROM predictions WHERE run = ? ORDER BY position", run)


def delete_run(workspace: Workspace, run: int) -> None:
    """Delete a run that is not running. Files are deleted before rows, which frees space on a full disk."""
    if find_run(workspace, run).status == "running" and is_running(workspace, run):
        raise SpooflensError(f"run {run} is still running; stop it first")
    remove_owned_files(workspace.get_run_directory(run), RUN_FILES.fullmatch)
    with workspace.transaction() as database:
        for table in RUN_TABLES:
            database.execute(f"DELETE FROM store.{table} WHERE run = ?", [run])
        database.execute("DELETE FROM store.runs WHERE id = ?", [run])
