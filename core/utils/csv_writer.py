"""CSV output that is escaped against spreadsheet formula injection."""

import csv
import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from spooflens.core.utils.atomic_io import atomic_write

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")
# Spreadsheets end a row at either line break, and LibreOffice also ends an unquoted cell at a tab or a semicolon.
QUOTED_CHARACTERS = "\r\n\t;"


def escape_cell(value: Any) -> Any:
    """Return `value` as a cell: a collection becomes JSON, and text that looks like a formula gets a leading `'`."""
    if isinstance(value, str):
        # Text such as `'=1` gets another apostrophe, so that `plain_cell` restores it exactly.
        return f"'{value}" if value.lstrip("'").startswith(FORMULA_PREFIXES) else value
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=str, ensure_ascii=False) if value else None
    return value


def unescape_cell(cell: str) -> str:
    """Invert `escape_cell` for a text cell."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(FORMULA_PREFIXES) else cell


def format_csv_row(values: Iterable[Any]) -> str:
    """Return one CSV record with its line feed. Every CSV file that spooflens writes goes through this function.

    Args:
        values: The cells. `None` is an empty cell. Pass numbers as numbers, since the text `"-1"` gets an apostrophe.
    """
    # The csv module quotes a cell that contains any character of `lineterminator`.
    csv.writer(record := io.StringIO(), lineterminator=QUOTED_CHARACTERS).writerow(map(escape_cell, values))
    return record.getvalue().removesuffix(QUOTED_CHARACTERS) + "\n"


def write_csv(stream: TextIO, columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a header of `columns` to `stream`, then each of `rows` as it arrives."""
    stream.write(format_csv_row(columns))
    for row in rows:
        stream.write(format_csv_row(row))


def save_csv(path: Path, columns: Iterable[str], rows: Iterable[Iterable[Any]], encoding: str = "utf-8-sig") -> Path:
    """Write a CSV file atomically, and return `path`.

    Args:
        path: The file to create or replace.
        columns: The header.
        rows: The records.
        encoding: The default adds a byte order mark, without which Excel misreads accents. Pass `"utf-8"` for a file
            that another program parses.
    """
    with atomic_write(path) as temporary_path, temporary_path.open("w", encoding=encoding, newline="") as stream:
        write_csv(stream, columns, rows)
    return path
