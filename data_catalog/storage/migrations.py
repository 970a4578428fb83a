"""The migrations that create the catalog, and upgrade one of an earlier format.

A migration is a file `schema/<format>-<subject>.sql`. A new catalog runs all of them, and an older one those that it
lacks. Never change a released migration.
"""

import shutil
from pathlib import Path

import duckdb

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.catalog_file import STORAGE_CONFIG, build_catalog_error, rewrite_catalog


def find_migrations(directory: Path) -> list[Path]:
    """Return the migration files in `directory`, in the order of their formats.

    Raises:
        SpooflensError: Their numbers do not run from 1 without a gap.
    """
    numbered = sorted((int(file.name.partition("-")[0]), file) for file in directory.glob("[0-9]*-*.sql"))
    if [number for number, _ in numbered] != list(range(1, len(numbered) + 1)):
        raise SpooflensError(f"the steps in {directory} are not numbered 1, 2, 3 and so on; install spooflens again")
    return [file for _, file in numbered]


MIGRATIONS = find_migrations(Path(__file__).with_name("schema"))
FORMAT = len(MIGRATIONS)


def migrate(catalog_path: Path, current_format: int) -> None:
    """Upgrade the catalog to `FORMAT`. The caller holds the catalog's lock.

    The migrations run on a copy, which replaces the catalog once all have succeeded. A transaction is not enough, since
    DuckDB refuses some that both alter a table and change its rows.

    Args:
        catalog_path: The catalog file.
        current_format: Its format, or 0 if it does not exist.
    """
    try:
        with rewrite_catalog(catalog_path) as draft:
            if current_format:
                shutil.copyfile(catalog_path, draft)
            with duckdb.connect(draft, config=dict(STORAGE_CONFIG)) as database:
                for step in MIGRATIONS[current_format:]:
                    database.execute(step.read_text(encoding="utf-8"))
                database.execute("UPDATE store.format SET version = ?", [len(MIGRATIONS)])
                if not current_format:
                    database.execute("UPDATE store.upkeep SET holds_deleted_rows = false")
                database.execute("CHECKPOINT")  # closing would do it too, but hides a failure
    except (duckdb.Error, OSError) as error:
        raise build_catalog_error(catalog_path, error, "upgrade" if current_format else "make") from error
