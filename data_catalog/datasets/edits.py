"""Users' edits of samples. The views `store.mended_samples` and `samples` apply them over the imported values."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from spooflens.data_catalog.datasets.records import Dataset, get_dataset, get_source_root
from spooflens.data_catalog.storage.workspace import Workspace

EXCLUDED = "excluded"
FIELDS = ("label", "attack", "subject", "domain", "split", EXCLUDED)


@dataclass(frozen=True)
class DatasetEdit:
    """A summary of one edit, which is undone as a unit."""

    number: int
    made: datetime
    files: int
    missing: int
    """How many of `files` have since changed or left the dataset."""
    changes: dict[str, list[str | None]]
    """The new values of each edited field."""


def record_edit(workspace: Workspace, changes: pd.DataFrame) -> int:
    """Store an edit, and return its number.

    Args:
        workspace: The workspace that holds the samples.
        changes: The columns `sample`, `field` and `value`. A change applies to the sample's whole file.
    """
    with workspace.transaction() as database:
        ((number,),) = database.execute("SELECT nextval('store.edit_ids')").fetchall()
        database.register("changes", changes[["sample", "field", "value"]])
        database.execute(
            """INSERT INTO store.edits BY NAME
            SELECT $1 AS edit, $2 AS made, dataset_id, content_hash, array_row, field, any_value(value) AS value,
                CASE WHEN has_copies OR content_hash IS NULL THEN path END AS path
            FROM changes JOIN (
                SELECT *, min(path) OVER content <> max(path) OVER content AS has_copies FROM store.samples
                WHERE dataset_id IN (SELECT dataset_id FROM store.samples WHERE id IN (SELECT sample FROM changes))
                WINDOW content AS (PARTITION BY dataset_id, content_hash, array_row)
            ) ON id = sample GROUP BY ALL""",
            [number, datetime.now()],
        )
        database.unregister("changes")
    return int(number)


def remove_edit(workspace: Workspace, number: int) -> None:
    """Undo the edit with this number."""
    workspace.execute("DELETE FROM store.edits WHERE edit = ?", number)


def list_edits(workspace: Workspace, dataset: Dataset) -> list[DatasetEdit]:
    """Return the dataset's edits, newest first."""
    rows = workspace.fetch_rows(
        """SELECT edit AS number, any_value(made) AS made, max(files) AS files, max(files - present) AS missing,
            map(list(field), list("values")) AS changes
        FROM (
            SELECT edit, field, any_value(made) AS made, count(*) AS files,
                list_sort(list(DISTINCT value)) AS "values"
            FROM store.edits WHERE dataset_id = $1 GROUP BY ALL
        ) JOIN (
            SELECT edit, count(DISTINCT (content_hash, array_row, path)) FILTER (sample IS NOT NULL) AS present
            FROM (FROM store.edits UNION ALL BY NAME FROM store.sample_edits) WHERE dataset_id = $1 GROUP BY edit
        ) USING (edit) GROUP BY edit ORDER BY edit DESC""",
        dataset.id,
    )
    for row in rows:
        row["changes"] = {field: row["changes"][field] for field in FIELDS if field in row["changes"]}
    return [DatasetEdit(**row) for row in rows]


def transfer_edits(workspace: Workspace, dataset: Dataset, successor: Dataset) -> None:
    """Move the edits of `dataset` to `successor`, which may have the same files in another directory."""
    roots = [str(get_source_root(workspace, each)) for each in (dataset, get_dataset(workspace, successor.name))]
    workspace.execute(
        """UPDATE store.edits SET dataset_id = $2, path = CASE
            WHEN starts_with(path, $3) AND path NOT IN (SELECT path FROM store.samples WHERE dataset_id = $2)
            THEN $4 || path[length($3) + 1:] ELSE path END
        WHERE dataset_id = $1""",
        dataset.id,
        successor.id,
        *roots,
    )


def drop_unused_edits(workspace: Workspace, datasets: Sequence[Dataset]) -> None:
    """Delete the edits of files that `datasets` no longer contain."""
    workspace.execute(
        """DELETE FROM store.edits e WHERE list_contains(?, dataset_id) AND NOT EXISTS (
            FROM store.sample_edits used WHERE used.edit = e.edit AND used.dataset_id = e.dataset_id
            AND used.content_hash IS NOT DISTINCT FROM e.content_hash
            AND used.array_row IS NOT DISTINCT FROM e.array_row AND used.path IS NOT DISTINCT FROM e.path
        )""",
        [dataset.id for dataset in datasets],
    )


def read_related_files(workspace: Workspace, samples: Sequence[int]) -> pd.DataFrame:
    """Return a row for each file of `samples`, and for the other images of their recordings.

    The column `chosen` is true for the former.
    """
    with workspace.transaction() as database:
        database.register("wanted", pd.DataFrame({"id": np.asarray(samples, np.int64)}))
        files = database.execute(
            f"""WITH picked AS (FROM store.samples SEMI JOIN wanted USING (id))
            SELECT min(id) AS id, dataset_id, bool_or(id IN (FROM wanted)) AS chosen, {", ".join(FIELDS)}
            FROM store.mended_samples
            WHERE id IN (FROM wanted) OR id IN (
                SELECT id FROM store.samples SEMI JOIN picked USING (dataset_id, video)
            )
            GROUP BY dataset_id, path, array_row, {", ".join(FIELDS)} ORDER BY id"""
        ).df()
        database.unregister("wanted")
    return files


def read_files(workspace: Workspace, dataset: Dataset) -> list[dict[str, Any]]:
    """Return the first sample of each file, including excluded files."""
    return workspace.fetch_rows(
        """FROM store.mended_samples WHERE dataset_id = ?
        QUALIFY id = min(id) OVER (PARTITION BY path, array_row) ORDER BY id""",
        dataset.id,
    )
