"""Running users' SQL on a copy of the catalog, in a child process with limits on time and memory."""

import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.query import sandbox
from spooflens.data_catalog.query.sandbox import DEFAULT_TIMEOUT, QueryRequest, ResultFormat
from spooflens.data_catalog.storage.cleanup import mark_interrupted
from spooflens.data_catalog.storage.workspace import Workspace
from spooflens.data_catalog.storage.workspace_directory import CATALOG_FILES


@dataclass(frozen=True)
class QueryResult:
    """Column names, and an iterator over the rows."""

    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@contextmanager
def run_query(
    workspace: Workspace,
    sql: str,
    max_rows: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    output_format: ResultFormat = "rows",
) -> Iterator[QueryResult]:
    """Run a query to its end, and yield its result. The rows are read lazily from a temporary file.

    Args:
        workspace: The workspace to query.
        sql: One read-only statement.
        max_rows: A limit on the returned rows.
        timeout: The time limit, in seconds.
        output_format: `rows` for Python values, or `csv` for cells in DuckDB's text form.

    Raises:
        SpooflensError: The query is invalid, or exceeds a limit.
    """
    with (
        run_query_to_file(workspace, QueryRequest(sql, max_rows, timeout, output_format)) as result_path,
        result_path.open("rb") as file,
    ):

        def iter_rows() -> Iterator[tuple[Any, ...]]:
            while batch := pickle.load(file):
                yield from batch

        yield QueryResult(pickle.load(file), iter_rows())


@contextmanager
def run_query_to_file(workspace: Workspace, request: QueryRequest) -> Iterator[Path]:
    """Run `request`, and yield the temporary file that holds its result."""
    mark_interrupted(workspace)
    with workspace.create_scratch_directory() as directory:
        with workspace.lock("catalog"):
            for name in CATALOG_FILES:  # including the write-ahead log of a killed writer
                if (workspace.root / name).exists():
                    shutil.copyfile(workspace.root / name, directory / name)
        _run_child(request, directory / workspace.catalog_path.name, directory / "answer")
        yield directory / "answer"


def _run_child(request: QueryRequest, catalog_path: Path, result_path: Path) -> None:
    # -P: a file in the working directory must not shadow a library.
    command = [sys.executable, "-P", "-m", sandbox.__name__, str(catalog_path), str(result_path)]
    try:
        child = subprocess.run(command, input=pickle.dumps(request), capture_output=True, timeout=request.timeout)
    except subprocess.TimeoutExpired:
        raise SpooflensError(f"the query was stopped after {request.timeout:g} seconds; narrow it") from None
    if child.returncode:
        raise SpooflensError(child.stdout.decode() or "the query failed, probably for lack of memory; narrow it")


def read_schema(workspace: Workspace) -> dict[str, list[tuple[str, str]]]:
    """Return the name and type of each column, by view."""
    rows = workspace.fetch_rows(
        """SELECT table_name, list((column_name, data_type) ORDER BY column_index) AS columns FROM duckdb_columns()
        WHERE schema_name = 'main' AND database_name = current_database()
        AND NOT internal GROUP BY ALL ORDER BY table_name"""
    )
    return {row["table_name"]: row["columns"] for row in rows}
