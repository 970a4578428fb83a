"""Read the rows of a CSV, JSON Lines or Parquet file by column name. DuckDB detects the CSV dialect."""

import glob
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from spooflens.core.utils.csv_writer import unescape_cell
from spooflens.core.utils.errors import MessagePart, SpooflensError, UnreadableFileError
from spooflens.data_catalog.importers.parquet_tables import is_scalar_type, iter_rows, open_table

MAX_CSV_BYTES = 2 << 30
MAX_TITLE_ROWS = 20
MAX_CELL_LENGTH = 4096
CSV = r"""read_csv(
    ?, header = false, all_varchar = true, quote = '"', escape = '"', new_line = '\n', comment = '',
    hive_partitioning = false
)"""
JSON_LINES = "read_ndjson(?, sample_size = -1, hive_partitioning = false)"
QUOTED_CELL = re.compile(r'(?:^|[,;|\t]) *"(?:[^"]|"")*+(?P<closing_quote>"?)')

ColumnAliases = Mapping[str, Collection[str]]
"""The accepted header names of each requested column, in order of priority."""
CsvRow = dict[str, str]


class MissingColumnsError(SpooflensError):
    """The file has no header row with the required columns."""


def read_rows(path: Path, columns: ColumnAliases, required: Collection[str], hint: str) -> Iterator[tuple[int, CsvRow]]:
    """Yield `(row_number, row)` for each non-empty row, numbered from 1 below the header.

    Args:
        path: The table. Title rows may precede its header.
        columns: The columns to read.
        required: The keys of `columns` that the header must contain.
        hint: A description of the expected header, for the error message.

    Raises:
        MissingColumnsError: None of the first MAX_TITLE_ROWS rows has the `required` columns.
    """
    rows = read_cells(path)
    for header in islice(rows, MAX_TITLE_ROWS):
        column_indices = _find_column_indices(path, header, columns)
        if column_indices.keys() >= set(required):
            break
    else:
        raise MissingColumnsError(f"{path.name} needs a header with {hint}, and as many cells in every row")
    for row_number, cells in enumerate(rows, 1):
        if any(cells):
            row = {name: cells[index] for name, index in column_indices.items()}
            if oversized := [name for name, cell in row.items() if len(cell) > MAX_CELL_LENGTH]:
                raise create_row_error(
                    path, row_number, f"{oversized[0]} is longer than {MAX_CELL_LENGTH:,} characters"
                )
            yield row_number, row


def create_row_error(path: Path, row_number: int, *problem: MessagePart) -> SpooflensError:
    """Return an error that locates `problem` in a row of the table at `path`."""
    return SpooflensError(f"{path.name}, row {row_number} below the header: ", *problem)


def _find_column_indices(path: Path, header: list[str], columns: ColumnAliases) -> dict[str, int]:
    names = [re.sub(r"[\s_-]+", "_", cell.lower()) for cell in header]
    column_indices = {}
    for column, aliases in columns.items():
        if header_name := next((alias for alias in aliases if alias in names), None):
            if names.count(header_name) > 1:
                raise SpooflensError(f"{path.name} has two columns named {header_name}; remove one")
            column_indices[column] = names.index(header_name)
    return column_indices


def _normalize_line_endings(path: Path, output_path: Path) -> Path:
    """Copy `path` with LF line endings and no blank lines. DuckDB's lenient mode would also drop surplus cells."""
    with (
        path.open(encoding="utf-8-sig", newline="") as input_file,
        output_path.open("w", encoding="utf-8", newline="") as output_file,
    ):
        in_quotes = False
        for line in input_file:
            if in_quotes or '"' in line:
                cells = QUOTED_CELL.finditer(f'"{line}' if in_quotes else line)
                in_quotes = any(not cell["closing_quote"] for cell in cells)
            if in_quotes:  # this line break is part of a cell
                output_file.write(line)
            elif line.strip():
                output_file.write(line.rstrip("\r\n") + "\n")
    return output_path


def read_cells(path: Path) -> Iterator[list[str]]:
    """Yield every row of the table, including the header, as stripped strings."""
    if not path.is_file():
        raise SpooflensError(f"{path} is not a file")
    if path.stat().st_size > MAX_CSV_BYTES:
        raise SpooflensError(f"{path.name} is larger than {MAX_CSV_BYTES >> 30} GiB")
    for row in _read_parquet_rows(path) if path.suffix.lower() == ".parquet" else _read_text_rows(path):
        yield ["" if cell is None else unescape_cell(str(cell).strip()) for cell in row]


def _read_parquet_rows(path: Path) -> Iterator[Sequence[object]]:
    try:
        with open_table(path) as table:
            yield (names := [field.name for field in table.schema_arrow if is_scalar_type(field.type)])
            yield from ([row[name] for name in names] for row in iter_rows(table, names))
    except UnreadableFileError as error:
        raise SpooflensError(f"{path.name}: {error}") from error


def _read_text_rows(path: Path) -> Iterator[Sequence[object]]:
    is_json = path.suffix.lower() == ".jsonl"
    try:
        with TemporaryDirectory() as temporary_directory, duckdb.connect(config={"threads": 1}) as connection:
            file = glob.escape(str(_normalize_line_endings(path, Path(temporary_directory, "list"))))
            connection.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {JSON_LINES if is_json else CSV}", [file])
            if is_json:
                yield [column[0] for column in connection.description]
            yield from chain.from_iterable(iter(lambda: connection.fetchmany(2048), []))
    except (duckdb.Error, UnicodeError) as error:
        if is_json:
            raise SpooflensError(f"{path.name} is not UTF-8 text with one JSON object in each line") from error
        cause = "is not UTF-8 text" if isinstance(error, UnicodeError) else "has rows of unequal length"
        raise SpooflensError(f"{path.name} {cause}; save it from a spreadsheet as CSV UTF-8") from error
