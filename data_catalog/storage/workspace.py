"""The workspace: the directory with the catalog, models and caches, and the only access path to the database."""

import re
import shutil
import tempfile
import threading
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from filelock import FileLock

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.storage import catalog_file
from spooflens.data_catalog.storage.catalog_file import RECOVERY_ADVICE, get_wal_path
from spooflens.data_catalog.storage.engine import close_engine, get_engine
from spooflens.data_catalog.storage.migrations import FORMAT, migrate
from spooflens.data_catalog.storage.relocation import relocate_workspace
from spooflens.data_catalog.storage.run_directories import move_run_files
from spooflens.data_catalog.storage.workspace_directory import (
    CATALOG_NAME,
    SCRATCH_NAME,
    describe_stored_files,
    get_run_directory,
    is_private,
    resolve_workspace_root,
    restrict_permissions,
)

if TYPE_CHECKING:
    import pandas as pd

FILE_ERRORS = (duckdb.IOException, duckdb.TransactionException, duckdb.FatalException, duckdb.SerializationException)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.sessions: dict[Path, duckdb.DuckDBPyConnection] = {}
        self.transactions: set[Path] = set()


_thread = _ThreadState()


def _detach(database: duckdb.DuckDBPyConnection, name: str) -> None:
    try:
        database.execute(f"USE memory; DETACH DATABASE IF EXISTS {name}")
    except duckdb.Error:  # a full disk: commits are safe in the log, but the engine must release the file
        database.close()
        close_engine()


class Workspace:
    """A directory that holds datasets, models and runs. Several threads and processes can use it at once.

    Opening a workspace creates it if necessary, and upgrades one of an earlier format.

    Args:
        root: The directory. The default is `SPOOFLENS_HOME`, or else the platform's user data directory.

    Raises:
        SpooflensError: The catalog is damaged, is missing beside its files, or has a later format.
    """

    def __init__(self, root: Path | str | None = None) -> None:
        self.root = resolve_workspace_root(root)
        self.catalog_path = self.root / CATALOG_NAME
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._is_private = True  # no mode changes and no log is created before the catalog is known to be ours
        with self.lock("catalog"):
            if (found := self._read_format()) > FORMAT:
                raise SpooflensError(
                    f"the workspace {self.root} has format {found}, and this version reads up to {FORMAT}; "
                    "upgrade spooflens to open it"
                )
            self._is_private = restrict_permissions(self.root)
            catalog_file.remove_drafts(self.catalog_path)
            if 0 < found < FORMAT:
                catalog_file.remove_legacy_draft(self.catalog_path)
            if found < FORMAT:
                migrate(self.catalog_path, found)
        self._run_pending_maintenance()

    def _read_format(self) -> int:
        """Return the catalog's format, or 0 for a new workspace. The caller holds the catalog's lock."""
        if self.catalog_path.exists():
            with get_engine().cursor() as database, self._attach_unlocked(database) as name:
                try:
                    return database.execute(f"SELECT version FROM {name}.store.format").fetchall()[0][0]
                except duckdb.CatalogException:
                    raise SpooflensError(
                        f"{self.catalog_path} is not a spooflens catalog; set SPOOFLENS_HOME to another directory"
                    ) from None
        if stored_files := describe_stored_files(self.root):
            raise SpooflensError(
                f"{self.catalog_path} is missing, but its files are still there ({stored_files}); {RECOVERY_ADVICE}"
            )
        get_wal_path(self.catalog_path).unlink(missing_ok=True)  # it must not be replayed into a new catalogue
        return 0

    def _run_pending_maintenance(self) -> None:
        """Ignore failures on a full disk, which must not block a deletion. The next start tries again."""
        (upkeep,) = self.fetch_rows("FROM store.upkeep")
        if upkeep["root"] != str(self.root):
            with suppress(SpooflensError), self.transaction() as database:
                relocate_workspace(database, self.root)
        if not (marker := self.root / "locks" / "migrated").exists():  # once: what is in runs/<id> later is the user's
            with suppress(SpooflensError, OSError), self.session() as database:
                move_run_files(database, self.root)
                marker.touch()
            self._is_private = restrict_permissions(self.root)  # the moved files had counted as the user's
        if upkeep["holds_deleted_rows"]:
            with suppress(SpooflensError, OSError):
                catalog_file.remove_legacy_draft(self.catalog_path)
                self.drop_deleted_rows()

    def drop_deleted_rows(self) -> None:
        """Rewrite the catalog file without its deleted rows. Never call this inside a session."""
        try:
            with self.lock("catalog"):
                catalog_file.drop_deleted_rows(self.catalog_path)
        except (duckdb.Error, OSError) as error:
            raise catalog_file.build_catalog_error(self.catalog_path, error, "rewrite") from error

    def lock(self, name: str) -> FileLock:
        """Return the named inter-process lock, unacquired. The operating system releases it when its holder dies."""
        return FileLock(self.root / "locks" / f"{name}.lock", thread_local=False, poll_interval=0.01)

    @contextmanager
    def create_scratch_directory(self, kind: str = "scratch") -> Iterator[Path]:
        """Yield a private temporary directory. Its lock tells a later cleanup whether its process is alive."""
        name = f"{kind}-{uuid.uuid4().hex}"
        with self.lock(name):
            self.get_scratch_directory(name).mkdir(mode=0o700, parents=True)
            try:
                yield self.get_scratch_directory(name)
            finally:
                self.remove_lock(name)

    def get_scratch_directory(self, name: str) -> Path:
        """Return a scratch directory's path. Uploads are outside the workspace, which may be backed up or shared."""
        if name.startswith("uploads-"):
            owner = zlib.crc32(bytes(self.root))  # a copy of the workspace has its lock files, but not its uploads
            return Path(tempfile.gettempdir()).resolve() / f"spooflens-{owner:x}-{name}"
        return self.root / "scratch" / name

    def remove_lock(self, name: str) -> None:
        """Delete a single-use lock, which the caller holds, and its scratch directory if it has one."""
        if re.fullmatch(SCRATCH_NAME, name):
            shutil.rmtree(self.get_scratch_directory(name), ignore_errors=True)
        with suppress(OSError):  # Windows removes the file itself, once it is released
            Path(self.lock(name).lock_file).unlink()

    @contextmanager
    def session(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Lock and attach the catalog, and yield a connection.

        DuckDB lets only one process hold a file, so keep the block short. Sessions and transactions that this thread
        starts inside it share its lock and connection.
        """
        if open_connection := _thread.sessions.get(self.catalog_path):
            yield open_connection
            return
        with get_engine().cursor() as database, self._attach(database) as name:
            database.execute(f"USE {name}")
            _thread.sessions[self.catalog_path] = database
            try:
                yield database
            finally:
                del _thread.sessions[self.catalog_path]

    @contextmanager
    def transaction(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a connection in a transaction, which commits if the block succeeds. Transactions nest as one."""
        with self.session() as database:
            if self.catalog_path in _thread.transactions:
                yield database
                return
            _thread.transactions.add(self.catalog_path)
            try:
                database.begin()
                yield database
                database.commit()
            except BaseException:
                with suppress(duckdb.Error):  # a commit that failed has rolled back already
                    database.rollback()
                raise
            finally:
                _thread.transactions.remove(self.catalog_path)

    @contextmanager
    def open_snapshot(self, sql: str) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a connection with the temporary tables that `sql` creates. The catalog is unlocked before the block."""
        with get_engine().cursor() as database:
            with self._attach(database) as name:
                database.execute(f"USE {name}; {sql}")
            yield database

    @contextmanager
    def _attach(self, database: duckdb.DuckDBPyConnection) -> Iterator[str]:
        with self.lock("catalog"), self._attach_unlocked(database) as name:
            yield name

    @contextmanager
    def _attach_unlocked(self, database: duckdb.DuckDBPyConnection) -> Iterator[str]:
        name = f"catalog_{uuid.uuid4().hex}"
        if not self.catalog_path.exists():  # DuckDB would make an empty one
            raise SpooflensError(f"{self.catalog_path} is missing; {RECOVERY_ADVICE}")
        try:
            try:
                catalog_file.attach_catalog(database, self.catalog_path, name)
                if not self._is_private:  # DuckDB would make the log readable for all
                    get_wal_path(self.catalog_path).touch(0o600)
                yield name
            finally:
                _detach(database, name)
                with suppress(OSError):  # DuckDB removes only a log that it has written to
                    if not self._is_private and not get_wal_path(self.catalog_path).stat().st_size:
                        get_wal_path(self.catalog_path).unlink()
        except FILE_ERRORS as error:
            raise catalog_file.build_catalog_error(self.catalog_path, error) from error

    def execute(self, sql: str, *parameters: Any) -> None:
        """Run one statement with positional parameters, in a transaction."""
        with self.transaction() as database:
            database.execute(sql, parameters)

    def fetch_dataframe(self, sql: str, *parameters: Any) -> "pd.DataFrame":
        """Run a query with positional parameters, and return a DataFrame."""
        with self.transaction() as database:
            return database.execute(sql, parameters).df()

    def fetch_rows(self, sql: str, *parameters: Any) -> list[dict[str, Any]]:
        """Run a query with positional parameters, and return a dict for each row, with None for null."""
        with self.transaction() as database:
            return fetch_dicts(database.execute(sql, parameters))

    def fetch_value(self, sql: str, *parameters: Any) -> Any:
        """Run a query with positional parameters, and return the first value of its first row, or None."""
        with self.transaction() as database:
            return (database.execute(sql, parameters).fetchone() or [None])[0]

    def get_model_path(self, content_hash: str) -> Path:
        """Return the path of the model file with this content hash."""
        return self.root / "models" / f"{content_hash}.safetensors"

    def get_dataset_directory(self, dataset_id: str) -> Path:
        """Return the directory of a dataset's crops, features and extracted originals."""
        return self.root / "datasets" / dataset_id

    def get_run_directory(self, run: int) -> Path:
        """Return the directory of a run's files. It is deleted with the run, and with any dataset that the run used."""
        return get_run_directory(self.root, run)

    def get_cache_directory(self, dataset_ids: Iterable[str]) -> Path:
        """Return the directory for a cache that is computed from these datasets. It is deleted with any of them."""
        ids = sorted(set(dataset_ids))
        self.make_private(self.root.joinpath("derived", *ids[:1]))
        return self.root.joinpath("derived", *ids, "cache")

    def make_private(self, directory: Path) -> None:
        """Create `directory` for its owner alone if its parent is open to other accounts, as a user's own may be."""
        with suppress(OSError):  # a full disk, which the first write reports
            if not self._is_private and not is_private(directory.parent):
                directory.mkdir(mode=0o700, exist_ok=True)


def fetch_dicts(result: duckdb.DuckDBPyConnection) -> list[dict[str, Any]]:
    """Return the remaining rows of `result` as dicts."""
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def insert_rows(
    database: duckdb.DuckDBPyConnection, table: str, rows: "pd.DataFrame | Sequence[dict[str, Any]]"
) -> None:
    """Append `rows` to `store.<table>`, by column name. NaN becomes null."""
    import pandas as pd  # takes half a second, which would delay the `query` command

    if len(rows):
        database.register("new_rows", pd.DataFrame(rows))
        database.execute(f"INSERT INTO store.{table} BY NAME SELECT * FROM new_rows")
        database.unregister("new_rows")
