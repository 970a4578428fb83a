"""The child process that runs a user's query. It has few imports, since every query waits for it to start."""

import faulthandler
import math
import pickle
import re
import sys
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any, Literal, NamedTuple

import duckdb

from spooflens.core.utils.errors import SpooflensError, format_error
from spooflens.core.utils.parallel import count_usable_cores

DEFAULT_TIMEOUT = 30
MAX_MEMORY_BYTES = 1 << 30
MAX_RESULT_BYTES = 1 << 30
MAX_PREVIEW_BYTES = 8 << 20
ROWS_PER_BATCH = 2048
READ_ONLY_STATEMENTS = {
    duckdb.StatementType.SELECT,
    duckdb.StatementType.EXPLAIN,
    duckdb.StatementType.MULTI,
}  # MULTI is PIVOT
FRACTION_TYPES = re.compile("DOUBLE|FLOAT|DECIMAL")
NUMBER_TYPES = re.compile("U?(TINY|SMALL|BIG|HUGE)?INT|DOUBLE|FLOAT|DECIMAL")

ResultFormat = Literal["rows", "csv", "parquet"]


class QueryRequest(NamedTuple):
    """What the parent sends on standard input. The fields are the arguments of `run_query`."""

    sql: str
    max_rows: int | None
    timeout: float
    output_format: ResultFormat = "rows"


def _limit_resources(request: QueryRequest) -> None:
    faulthandler.dump_traceback_later(request.timeout + 1, exit=True)  # in case the parent has been killed
    if sys.platform == "linux":
        import resource

        # DuckDB's own limit does not cover a single huge string or list.
        for kind, max_bytes in (
            (resource.RLIMIT_DATA, 2 * MAX_MEMORY_BYTES),
            (resource.RLIMIT_FSIZE, MAX_RESULT_BYTES),
        ):
            current_limit = resource.getrlimit(kind)[0]
            if current_limit == resource.RLIM_INFINITY or current_limit > max_bytes:
                resource.setrlimit(kind, (max_bytes, max_bytes))


def _connect(catalog_path: str, writable: list[str]) -> duckdb.DuckDBPyConnection:
    """Open the catalog without external access, since `read_only` alone lets a query read and write other files."""
    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": f"{MAX_MEMORY_BYTES}B",
        "temp_directory": "",
        "threads": min(count_usable_cores(), 4),
    }
    database = duckdb.connect(catalog_path, read_only=True, config=settings)
    if writable:
        database.execute("SET allowed_paths = ?", [writable])
    database.execute(
        "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
    )
    return database


def _check_statement(database: duckdb.DuckDBPyConnection, sql: str) -> None:
    """Refuse other statements with a clear message. The connection's settings are what enforces the rule."""
    kinds = [statement.type for statement in database.extract_statements(sql)]
    if not kinds:
        raise SpooflensError("type a query, such as: SELECT * FROM runs")
    if len(kinds) > 1 or kinds[0] not in READ_ONLY_STATEMENTS:
        raise SpooflensError("the catalogue is read-only here; give one SELECT statement")


def _to_json_value(value: Any) -> Any:
    """Convert decimals and non-finite floats, which JSON lacks."""
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return {str(key): _to_json_value(item) for key, item in value.items()} if isinstance(value, dict) else value


def _deduplicate_names(names: list[str]) -> list[str]:
    """Add suffixes to repeated column names, of which a JSON object would keep only one."""
    unique_names: list[str] = []
    for name in names:
        candidates = (f"{name}_{number}" if number else name for number in range(len(names) + 1))
        unique_names.append(next(candidate for candidate in candidates if candidate not in unique_names))
    return unique_names


def _fetch_row_batches(result: duckdb.DuckDBPyConnection, max_rows: int | None) -> Iterator[list[Any]]:
    """Yield the column names, then lists of rows, then an empty list."""
    yield _deduplicate_names([column[0] for column in result.description])
    kinds = [str(column[1]) for column in result.description]
    numeric = [index for index, kind in enumerate(kinds) if FRACTION_TYPES.search(kind)]
    remaining_count = sys.maxsize if max_rows is None else max_rows
    while remaining_count and (rows := result.fetchmany(min(remaining_count, ROWS_PER_BATCH))):
        remaining_count -= len(rows)
        columns: list[Any] = list(zip(*rows, strict=True))
        for index in numeric:
            columns[index] = map(_to_json_value, columns[index])
        yield list(zip(*columns, strict=True))
    yield []


def _fetch_cell_batches(relation: duckdb.DuckDBPyRelation) -> Iterator[list[Any]]:
    """Yield batches for CSV. DuckDB formats all values but numbers, so dates and booleans keep their SQL spelling."""
    cells = []
    for number, kind in enumerate(relation.types, start=1):
        if kind.id in ("list", "array", "struct", "map"):
            cell = f"to_json(#{number})"
        elif kind.id == "float":  # its shortest decimal form, not that of the nearest double
            cell = f"#{number}::VARCHAR::DOUBLE"
        else:
            cell = f"#{number}" if NUMBER_TYPES.match(str(kind)) else f"#{number}::VARCHAR"
        cells.append(duckdb.SQLExpression(cell))
    rows = relation.select(*cells).iter_rows(ROWS_PER_BATCH)
    yield _deduplicate_names(relation.columns)
    while batch := list(islice(rows, ROWS_PER_BATCH)):
        yield batch
    yield []


def _execute_request(request: QueryRequest, catalog_path: str, result_path: str) -> None:
    database = _connect(catalog_path, [result_path] if request.output_format == "parquet" else [])
    _check_statement(database, request.sql)
    if request.output_format == "parquet":
        database.sql(request.sql).write_parquet(result_path, use_tmp_file=False)
    elif request.output_format == "csv":
        _write_batches(_fetch_cell_batches(database.sql(request.sql)), request, result_path)
    else:
        _write_batches(_fetch_row_batches(database.execute(request.sql), request.max_rows), request, result_path)


def _write_batches(batches: Iterator[list[Any]], request: QueryRequest, result_path: str) -> None:
    max_bytes = MAX_RESULT_BYTES if request.max_rows is None else MAX_PREVIEW_BYTES
    with open(result_path, "wb") as file:  # noqa: PTH123
        for batch in batches:
            if file.tell() + len(packed := pickle.dumps(batch)) > max_bytes:
                raise SpooflensError(f"the result is larger than {max_bytes >> 20} MB; select fewer or shorter values")
            file.write(packed)


def _describe_error(error: Exception) -> str:
    if isinstance(error, duckdb.OutOfMemoryException | MemoryError):
        return f"the query needs more than {MAX_MEMORY_BYTES >> 30} GB of memory; narrow it"
    if isinstance(error, duckdb.PermissionException):
        return "a query can read only the catalogue, not files or extensions"
    # After a blank line DuckDB repeats the query, with a caret.
    return format_error(error) if isinstance(error, OSError) else " ".join(str(error).split("\n\n")[0].split())[:500]


def _main() -> None:
    request = pickle.load(sys.stdin.buffer)
    _limit_resources(request)
    try:
        _execute_request(request, *sys.argv[1:])
    except Exception as error:  # converting a value to Python can fail in any way
        sys.stdout.buffer.write(_describe_error(error).encode(errors="replace"))
        sys.exit(1)


if __name__ == "__main__":
    _main()
