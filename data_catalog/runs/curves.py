"""Loss curves and resume checkpoints of training runs."""

from pathlib import Path

import pandas as pd

from spooflens.data_catalog.runs.records import mark_interrupted
from spooflens.data_catalog.storage.workspace import Workspace

CURVE_POINTS = 100


def get_checkpoint_path(workspace: Workspace, run: int) -> Path:
    """Return the path of the training checkpoint of `run`, which may not exist."""
    return workspace.get_run_directory(run) / "checkpoint.pt"


def read_training_curves(workspace: Workspace, run: int) -> pd.DataFrame:
    """Return the columns `name`, `step` and `value`, averaged down to at most `CURVE_POINTS` points per name."""
    return workspace.fetch_dataframe(
        """WITH steps AS (SELECT * FROM training_steps WHERE run = ?)
        SELECT name, max(step) AS step, avg(value) AS value FROM steps
        GROUP BY name, (step - 1) // (SELECT (max(step) - 1) // ? + 1 FROM steps) ORDER BY name, step""",
        run,
        CURVE_POINTS,
    )


def copy_steps(workspace: Workspace, source: int, target: int, before: int) -> None:
    """Copy the training steps below `before` from the run `source` to the run `target`."""
    sql = "INSERT INTO store.training_steps SELECT ?, step, name, value FROM training_steps WHERE run = ? AND step < ?"
    workspace.execute(sql, target, source, before)


def find_resumable_runs(workspace: Workspace, fingerprint: str) -> list[int]:
    """Return the IDs of the unfinished training runs with this `fingerprint`, newest first."""
    mark_interrupted(workspace)
    rows = workspace.fetch_rows(
        """SELECT id FROM runs WHERE kind = 'train' AND status NOT IN ('running', 'finished')
        AND (settings ->> 'fingerprint') = ? ORDER BY id DESC""",
        fingerprint,
    )
    return [row["id"] for row in rows]
