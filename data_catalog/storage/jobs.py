"""The table through which child processes report progress and are canceled."""

from spooflens.data_catalog.storage.workspace import Workspace


def create_job(workspace: Workspace, job: str, stage: str) -> None:
    """Insert the row of the job with the ID `job`."""
    workspace.execute("INSERT INTO store.jobs VALUES (?, ?, 0, 0, false)", job, stage)


def report_progress(workspace: Workspace, job: str, stage: str, done: int, total: int) -> bool:
    """Store the job's progress, and return whether it has been canceled."""
    sql = "UPDATE store.jobs SET stage = ?, done = ?, total = ? WHERE id = ? RETURNING cancelled"
    return bool(workspace.fetch_value(sql, stage, done, total, job))


def read_progress(workspace: Workspace, job: str) -> tuple[str, int, int]:
    """Return the job's stage, finished units and total units."""
    rows = workspace.fetch_rows("SELECT stage, done, total FROM store.jobs WHERE id = ?", job)
    return (rows[0]["stage"], rows[0]["done"], rows[0]["total"]) if rows else ("Finishing", 0, 0)


def cancel_job(workspace: Workspace, job: str) -> None:
    """Mark the job as canceled. It stops at its next progress report."""
    workspace.execute("UPDATE store.jobs SET cancelled = true WHERE id = ?", job)


def remove_job(workspace: Workspace, job: str) -> None:
    """Delete the job's row."""
    workspace.execute("DELETE FROM store.jobs WHERE id = ?", job)
