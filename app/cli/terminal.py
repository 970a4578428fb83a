"""Terminal output: results go to stdout, and progress and messages to stderr."""

import io
import json
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from itertools import islice
from typing import Any

import rich.progress
from rich.console import Console
from rich.table import Table

from spooflens.app.services.formatting import escape_control_characters, format_cell
from spooflens.core.utils.csv_writer import write_csv
from spooflens.core.utils.progress import ProgressCallback

LOG_INTERVAL_SECONDS = 10
TABLE_CHUNK_ROWS = 2000  # a table is buffered to align its columns, so a longer one is printed in chunks

stdout_console = Console(markup=False, highlight=False, emoji=False)
stderr_console = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


class RowFormat(StrEnum):
    """The output formats of a command that prints rows."""

    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"


class ReportFormat(StrEnum):
    """The output formats of a command that prints one report."""

    TABLE = "table"
    JSON = "json"


def format_flag(parameter_name: str) -> str:
    """Return the option that sets a `Parameter`: `live_label` gives `--live-label`."""
    return "--" + parameter_name.replace("_", "-")


def configure_stdout_encoding(encoding: str | None = None) -> None:
    """Make stdout escape unencodable characters, which file names can contain. stderr already does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


@contextmanager
def show_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a progress callback that draws a bar in a terminal, and otherwise logs every `LOG_INTERVAL_SECONDS`."""
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeRemainingColumn(),
    )
    bar = rich.progress.Progress(
        *columns,
        console=stderr_console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not stderr_console.is_terminal,
    )
    task = bar.add_task("Starting", total=None)
    last_log_time = time.monotonic()

    def report_progress(stage: str, done: int, total: int) -> None:
        nonlocal last_log_time
        if bar.tasks[0].description != stage:
            bar.reset(task, description=stage)
        bar.update(task, completed=done, total=total or None)
        if bar.disable and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            stderr_console.print(f"{stage}: {done}/{total}" if total else f"{stage}: {done}")
            last_log_time = time.monotonic()

    with bar:
        yield report_progress


def print_json(value: Any) -> None:
    """Print `value` as one line of JSON and flush stdout, so that a pipe receives it immediately."""
    print(json.dumps(value, default=str), flush=True)


def print_messages(lines: Iterable[str]) -> None:
    """Print each line to stdout, with control characters escaped and without wrapping."""
    for line in lines:
        stdout_console.print(escape_control_characters(line), soft_wrap=True)


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], row_format: RowFormat = RowFormat.TABLE) -> None:
    """Print `rows` in `row_format`. CSV and JSON Lines are flushed after each row."""
    if row_format == RowFormat.JSONL:
        for row in rows:
            print_json(dict(zip(columns, row, strict=True)))
    elif row_format == RowFormat.CSV:
        configure_stdout_encoding("utf-8")  # keeps file names unescaped in any locale
        write_csv(sys.stdout, columns, _flush_after_each(rows))
    else:
        remaining = iter(rows)
        _print_table(columns, islice(remaining, TABLE_CHUNK_ROWS))
        while chunk := list(islice(remaining, TABLE_CHUNK_ROWS)):
            _print_table(columns, chunk)


def _flush_after_each(rows: Iterable[Sequence[Any]]) -> Iterator[Sequence[Any]]:
    for row in rows:
        yield row
        sys.stdout.flush()


def _print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for column in columns:
        table.add_column(escape_control_characters(column), overflow="fold")
    for row in rows:
        table.add_row(*(escape_control_characters(format_cell(value)) for value in row))
    (stdout_console if stdout_console.is_terminal else Console(markup=False, emoji=False, width=10_000)).print(table)
