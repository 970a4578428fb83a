"""The process's in-memory DuckDB instance, to which catalogs are attached."""

import threading

import duckdb

from spooflens.core.utils.forking import leak_reference, register_after_fork
from spooflens.data_catalog.storage.catalog_file import STORAGE_CONFIG

_connection: duckdb.DuckDBPyConnection | None = None
_lock = threading.Lock()


def get_engine() -> duckdb.DuckDBPyConnection:
    """Return the instance, and start it on first use.

    Attaching a catalog to a running instance takes a sixth of the time of starting one on the catalog.
    """
    global _connection
    with _lock:
        if _connection is None:
            _connection = duckdb.connect(config=STORAGE_CONFIG | {"temp_directory": ""})
        return _connection


def close_engine() -> None:
    """Close the instance, which releases its files. The next `get_engine` starts another."""
    global _connection
    with _lock:
        connection, _connection = _connection, None
    if connection is not None:
        connection.close()


def _discard_inherited_engine() -> None:
    """A forked child can neither use nor close its parent's instance, whose worker threads it lacks."""
    global _connection, _lock
    leak_reference(_connection)
    _connection, _lock = None, threading.Lock()


register_after_fork(_discard_inherited_engine)
