"""Cleaning up after killed processes."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import duckdb
from filelock import Timeout

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.data_catalog.storage.workspace_directory import (
    HEX,
    SCRATCH_NAME,
    SUBDIRECTORY_PATTERNS,
    list_owned_entries,
)

SINGLE_USE_LOCKS = re.compile(rf"run-\d+|job-{HEX}{{32}}|{SCRATCH_NAME}")
ABANDONED_SECONDS = 3600


def is_running(workspace: Workspace, run: int) -> bool:
    """Return whether a process holds the run's lock, as it does until the run ends or the process dies."""
    with suppress(Timeout), workspace.lock(f"run-{run}").acquire(timeout=0):
        workspace.remove_lock(f"run-{run}")
        return False
    return True


def mark_interrupted(workspace: Workspace) -> None:
    """Set the status of runs whose process has died to `interrupted`, and remove stale locks."""
    with workspace.session():
        running = workspace.fetch_rows("SELECT id FROM store.runs WHERE status = 'running'")
        interrupted_ids = [run["id"] for run in running if not is_running(workspace, run["id"])]
    if interrupted_ids:
        with suppress(SpooflensError, duckdb.Error):  # a full disk, on which runs must still be listed and deleted
            workspace.execute(
                "UPDATE store.runs SET status = 'interrupted' WHERE list_contains(?, id)", interrupted_ids
            )
    remove_stale_locks(workspace)


def remove_stale_locks(workspace: Workspace) -> None:
    """Delete the locks of dead processes, with their scratch directories."""
    for file in (workspace.root / "locks").glob("*.lock"):
        if SINGLE_USE_LOCKS.fullmatch(file.stem):
            with suppress(Timeout), workspace.lock(file.stem).acquire(timeout=0):
                workspace.remove_lock(file.stem)


def remove_partial_files(workspace: Workspace) -> None:
    """Delete temporary files that are an hour old. This scans every directory, so it runs at most once an hour."""
    cutoff_time, marker_path = time.time() - ABANDONED_SECONDS, workspace.root / "locks" / "swept"
    if marker_path.exists() and marker_path.stat().st_mtime > cutoff_time:
        return
    with suppress(OSError):  # a concurrent deletion or a full disk; the next cleanup tries again
        for file in _find_partial_files(workspace.root):
            if file.is_file() and file.stat().st_mtime < cutoff_time:
                file.unlink()
        marker_path.touch()


def _find_partial_files(root: Path) -> Iterator[Path]:
    """Skip users' own subdirectories, which may hold millions of files."""
    pattern = f".{HEX * 32}.partial*"
    for name in SUBDIRECTORY_PATTERNS:
        yield from (root / name).glob(pattern)
        for entry in list_owned_entries(root, name):
            yield from entry.rglob(pattern)
