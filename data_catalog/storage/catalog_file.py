"""Attaching and rewriting the catalog file. The caller holds the catalog's lock."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb

from spooflens.core.utils.atomic_io import replace_file
from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage.owned_files import remove_owned_files
from spooflens.data_catalog.storage.workspace_directory import HEX, is_private

STORAGE_CONFIG: dict[str, Any] = {
    "storage_compatibility_version": "v1.4.0"
}  # a DuckDB upgrade must not change the format
CORRUPTION_MESSAGES = ("not a valid DuckDB database", "Could not read enough bytes", "Corrupt database file")
RECOVERY_ADVICE = (
    "put it back from a backup, or set SPOOFLENS_HOME to a new folder, import your data again and add each file in "
    "models/ with `spooflens models add`"
)


def attach_catalog(database: duckdb.DuckDBPyConnection, file: Path, name: str) -> None:
    """Attach `file` to `database` under the alias `name`."""
    quoted = str(file).replace("'", "''")  # ATTACH takes no parameters
    database.execute(f"ATTACH '{quoted}' AS {name}")


def get_wal_path(catalog_path: Path) -> Path:
    """Return the write-ahead log, which holds commits until DuckDB checkpoints them into the catalog."""
    return catalog_path.with_name(f"{catalog_path.name}.wal")


def build_catalog_error(catalog_path: Path, error: duckdb.Error | OSError, operation: str = "use") -> SpooflensError:
    """Convert a DuckDB or OS error to a one-line error, with recovery advice if the file is corrupt."""
    if isinstance(error, duckdb.SerializationException) or any(sign in str(error) for sign in CORRUPTION_MESSAGES):
        return SpooflensError(f"{catalog_path} is damaged or cut short; {RECOVERY_ADVICE}")
    return SpooflensError(f"cannot {operation} the catalogue: {str(error).splitlines()[0]}")


@contextmanager
def rewrite_catalog(catalog_path: Path) -> Iterator[Path]:
    """Yield a private temporary path, which replaces the catalog only if the block succeeds."""
    remove_drafts(catalog_path)
    draft = catalog_path.parent / "scratch" / f"catalog-{uuid.uuid4().hex}" / catalog_path.name
    draft.parent.mkdir(mode=0o700, parents=True)
    try:
        if catalog_path.exists():
            with duckdb.connect(catalog_path, config=dict(STORAGE_CONFIG)) as database:
                database.execute("CHECKPOINT")  # a killed process's log applies only to the old file
        yield draft
        draft.chmod(0o600)
        replace_file(draft, catalog_path)
    finally:
        remove_drafts(catalog_path)


def remove_drafts(catalog_path: Path) -> None:
    """Delete the temporary catalogs of killed processes, which may hold rows that are deleted later."""
    for directory in catalog_path.parent.glob(f"scratch/catalog-{HEX * 32}"):
        shutil.rmtree(directory, ignore_errors=True)
    for file in catalog_path.parent.glob(f".{HEX * 32}.partial.duckdb*"):  # where format 1 wrote them
        file.unlink()


def remove_legacy_draft(catalog: Path) -> None:
    """Delete the draft that older versions wrote to `scratch/catalogue`.

    Call it only when the catalog shows that a rewrite or a migration did not finish: a user may use that name too.
    """
    directory, names = catalog.parent / "scratch" / "catalogue", {catalog.name, get_wal_path(catalog).name}
    if (directory / catalog.name).is_file() and is_private(directory):
        remove_owned_files(directory, names.__contains__)


def drop_deleted_rows(catalog_path: Path) -> None:
    """Rewrite the catalog. DuckDB leaves deleted rows in its file, but does not copy them."""
    with rewrite_catalog(catalog_path) as draft, duckdb.connect(config=dict(STORAGE_CONFIG)) as database:
        attach_catalog(database, catalog_path, "original")
        attach_catalog(database, draft, "rewritten")
        database.execute("COPY FROM DATABASE original TO rewritten")
        database.execute("UPDATE rewritten.store.upkeep SET holds_deleted_rows = false")
        database.execute("CHECKPOINT rewritten")  # closing would do it too, but hides a failure
