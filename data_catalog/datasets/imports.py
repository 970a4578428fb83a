"""The catalog queries of an import."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace, insert_rows

SampleRow = dict[str, Any]


def initialize_import_record(workspace: Workspace, dataset: Dataset, layout: str, options: str) -> None:
    """Store the import's format and options, and clear the skipped files of the previous import."""
    with workspace.transaction() as database:
        database.execute(
            "UPDATE store.datasets SET layout = ?, options = ? WHERE id = ?", [layout, options, dataset.id]
        )
        database.execute("DELETE FROM store.passed_over WHERE dataset_id = ?", [dataset.id])


def set_source(workspace: Workspace, dataset: Dataset, source: Path) -> None:
    """Store the path that the dataset is imported from."""
    workspace.execute("UPDATE store.datasets SET source = ? WHERE id = ?", str(source), dataset.id)


def has_readable_files(workspace: Workspace, dataset: Dataset) -> bool:
    """Return whether the dataset has a sample without an error."""
    sql = "SELECT count(*) > 0 FROM store.samples WHERE dataset_id = ? AND status <> 'error'"
    return workspace.fetch_value(sql, dataset.id)


def read_stored_rows(
    workspace: Workspace, dataset: Dataset, keys: set[tuple[str, int | None]]
) -> dict[Any, list[SampleRow]]:
    """Return the existing samples of each `(path, array_row)` in `keys`."""
    rows = workspace.fetch_rows(
        """SELECT * FROM store.samples WHERE dataset_id = ? AND path IN (SELECT unnest(?::VARCHAR[]))
        AND (array_row IS NULL OR array_row IN (SELECT unnest(?::INTEGER[]))) ORDER BY id""",
        dataset.id,
        list({path for path, _ in keys}),
        [row for _, row in keys if row is not None],
    )
    found = defaultdict(list)
    for row in rows:
        found[row["path"], row["array_row"]].append(row)
    return found


def save_batch(
    workspace: Workspace, outdated: Sequence[int], samples: Sequence[SampleRow], skipped_rows: list[SampleRow]
) -> None:
    """Replace the `outdated` samples by `samples`, in one transaction. A sample that has an ID keeps it."""
    with workspace.transaction() as database:
        if outdated:
            database.execute("DELETE FROM store.samples WHERE id IN (SELECT unnest(?::BIGINT[]))", [list(outdated)])
        insert_rows(database, "samples", [row for row in samples if "id" in row])
        insert_rows(database, "samples", [row for row in samples if "id" not in row])
        insert_rows(database, "passed_over", skipped_rows)


def get_last_sample_id(workspace: Workspace, dataset: Dataset) -> int:
    """Return the dataset's highest sample ID, or 0."""
    return workspace.fetch_value("SELECT coalesce(max(id), 0) FROM store.samples WHERE dataset_id = ?", dataset.id)


def find_unvisited_files(
    workspace: Workspace, dataset: Dataset, max_sample_id: int, retained_ids: Sequence[int]
) -> dict[str, list[int]]:
    """Return the files of an earlier import that this one did not find, each with its sample IDs.

    Args:
        workspace: The workspace that holds `dataset`.
        dataset: The dataset being imported.
        max_sample_id: The highest sample ID before this import started.
        retained_ids: The samples that this import found again.
    """
    with workspace.transaction() as database:
        database.register("kept", pd.DataFrame({"id": np.asarray(retained_ids, np.int64)}))
        files = database.execute(
            """SELECT path, list(id) FROM store.samples
            WHERE dataset_id = ? AND id <= ? AND id NOT IN (FROM kept) GROUP BY path""",
            [dataset.id, max_sample_id],
        )
        return dict(files.fetchall())


def list_files_with_faces(workspace: Workspace, dataset: Dataset) -> list[Path]:
    """Return the dataset's files in which a face was found, sorted by path."""
    sql = "SELECT DISTINCT path FROM store.samples WHERE dataset_id = ? AND status = 'ok' ORDER BY path"
    return [Path(row["path"]) for row in workspace.fetch_rows(sql, dataset.id)]


def finish_import(workspace: Workspace, dataset: Dataset, name: str) -> None:
    """Mark the dataset as complete, under its final name."""
    workspace.execute("UPDATE store.datasets SET complete = true, name = ? WHERE id = ?", name, dataset.id)
