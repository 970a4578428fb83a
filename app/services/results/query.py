"""Read-only SQL queries from users, returned as rows or written to a file."""

import shutil
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from spooflens.app.services.output_paths import validate_output_file
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.csv_writer import format_csv_row
from spooflens.data_catalog.query.execution import run_query, run_query_to_file
from spooflens.data_catalog.query.sandbox import DEFAULT_TIMEOUT, QueryRequest, ResultFormat
from spooflens.data_catalog.storage.workspace import Workspace

FORMATS_BY_SUFFIX: dict[str, ResultFormat] = {".csv": "csv", ".parquet": "parquet"}


@dataclass(frozen=True)
class QueryPreview:
    """The first rows of a query result, and whether more rows exist."""

    columns: list[str]
    rows: list[tuple[Any, ...]]
    is_truncated: bool


def preview_query(workspace: Workspace, sql: str, max_rows: int, seconds: float = DEFAULT_TIMEOUT) -> QueryPreview:
    """Return the first `max_rows` rows of `sql`, with a timeout of `seconds`."""
    with run_query(workspace, sql, max_rows + 1, seconds) as result:
        rows = list(result.rows)
    return QueryPreview(result.columns, rows[:max_rows], len(rows) > max_rows)


def query(workspace: Workspace, sql: str, seconds: float = DEFAULT_TIMEOUT) -> pd.DataFrame:
    """Run a read-only SQL query on the catalog, and return all rows in memory.

    Args:
        workspace: The workspace to query.
        sql: One SELECT statement in DuckDB's dialect.
        seconds: The timeout.

    Raises:
        SpooflensError: If the query is invalid, is not read-only, or exceeds its time or memory limit.
    """
    with run_query(workspace, sql, timeout=seconds) as result:
        return pd.DataFrame(list(result.rows), columns=result.columns)


def save_query_result(workspace: Workspace, sql: str, target: Path, seconds: float = DEFAULT_TIMEOUT) -> None:
    """Write all rows of `sql` to `target`, as CSV or Parquet according to its suffix."""
    output_format = FORMATS_BY_SUFFIX[validate_output_file(target, *FORMATS_BY_SUFFIX).suffix.lower()]
    with atomic_write(target) as temporary_path, temporary_path.open("wb") as file:
        write_query_result(workspace, sql, file, output_format, seconds)


def write_query_result(
    workspace: Workspace, sql: str, file: BinaryIO, output_format: ResultFormat, seconds: float = DEFAULT_TIMEOUT
) -> None:
    """Write all rows of `sql` to the binary stream `file` in `output_format`."""
    if output_format == "csv":  # formatted here, so that it does not count against the query's timeout
        with run_query(workspace, sql, timeout=seconds, output_format=output_format) as result:
            file.writelines(format_csv_row(row).encode() for row in chain([result.columns], result.rows))
        return
    with (
        run_query_to_file(workspace, QueryRequest(sql, None, seconds, output_format)) as path,
        path.open("rb") as source,
    ):
        shutil.copyfileobj(source, file)
