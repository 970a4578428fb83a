"""Updating the stored paths of originals that are inside the workspace, after they or the workspace have moved."""

from pathlib import Path

import duckdb

PATH_COLUMNS = {
    "datasets": ("source",),
    "samples": ("path", "video"),
    "passed_over": ("path",),
    "edits": ("path",),
    "predictions": ("path", "video"),
}
# The directories of extracted archives and of demos: as the rows spell them, and as components below the workspace.
OWNED_DIRECTORIES_SQL = r"""
SELECT regexp_extract(path, '^(.*[/\\]datasets[/\\]' || d.id || '[/\\]originals)[/\\]', 1) AS folder,
    ['datasets', d.id, 'originals'] AS parts
FROM store.samples JOIN store.datasets d ON d.id = dataset_id
UNION SELECT regexp_extract(source, '^(.*[/\\]demo[/\\][^/\\]+)[/\\]list\.csv$', 1), ['demo', parse_path(source)[-2]]
FROM store.datasets WHERE simulated
"""


def relocate_workspace(database: duckdb.DuckDBPyConnection, root: Path) -> None:
    """Point stored paths at `root`. The old root is inferred from the paths, since format 1 did not record it."""
    for old, parts in database.execute(OWNED_DIRECTORIES_SQL).fetchall():
        if old and (new := root.joinpath(*parts)).is_dir() and str(new) != old:
            move_paths(database, old, str(new))
    database.execute("UPDATE store.upkeep SET root = ?", [str(root)])


def move_paths(database: duckdb.DuckDBPyConnection, old: str, new: str, dataset_id: str | None = None) -> None:
    """Replace the directory prefix `old` by `new`, in one dataset's paths or, without `dataset_id`, in all paths."""
    owners = {"datasets": "id", "predictions": "NULL"}
    for table, columns in PATH_COLUMNS.items():
        for column in columns:
            database.execute(
                rf"""UPDATE store.{table} SET {column} = $new || {column}[length($old) + 1:]
                WHERE starts_with({column}, $old) AND {column}[length($old) + 1] IN ('', '/', '\')
                AND ($owner::VARCHAR IS NULL OR {owners.get(table, "dataset_id")} = $owner)""",
                {"old": old, "new": new, "owner": dataset_id},
            )
