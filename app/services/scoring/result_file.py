"""An append-only result file that a later run can resume."""

import csv
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from spooflens.app.services.output_paths import validate_output_file
from spooflens.core.media.boxes import Box
from spooflens.core.scoring.results import Result
from spooflens.core.scoring.warning_codes import find_warning_codes
from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.csv_writer import format_csv_row, unescape_cell
from spooflens.core.utils.errors import Parameter, SpooflensError, UsageError

COLUMNS = [field.name for field in fields(Result)]
JSON_COLUMNS = ("p_live", "threshold", "box", "warnings", "warning_codes")
SUFFIXES = (".csv", ".jsonl", ".parquet")
MAX_ROW_BYTES = 1 << 20


class ResultFile:
    """Result rows as CSV or JSON lines. Each row is flushed, so a killed process leaves at most one partial row.

    Args:
        stream: The open binary file.
        name: The file name, for error messages.
        is_csv: Whether the format is CSV rather than JSON lines.
        utf8_only: Whether to escape the surrogates of undecodable file names.
    """

    def __init__(self, stream: IO[bytes], name: str, is_csv: bool, utf8_only: bool) -> None:
        self._stream, self._name, self._is_csv, self._utf8_only = stream, name, is_csv, utf8_only

    def read_results(self) -> Iterator[Result]:
        """Yield the complete rows, ignoring a partial last row.

        Raises:
            SpooflensError: The file is damaged, or was not written by `score`.
        """
        self._stream.seek(0)
        start = self._stream.read(256).removeprefix(b"\xef\xbb\xbf")
        self._stream.seek(0)
        expected_prefix = ",".join(COLUMNS[: COLUMNS.index("warnings")]).encode() if self._is_csv else b'{"path":'
        try:
            if not expected_prefix.startswith(start[: len(expected_prefix)]):
                raise ValueError
            yield from map(
                _parse_result, self._iter_csv_rows() if self._is_csv else map(json.loads, self._iter_lines())
            )
        except (ValueError, TypeError, KeyError, csv.Error):
            raise SpooflensError(f"{self._name} is damaged, or holds other rows than those of score") from None

    def write_header(self) -> None:
        """Write the header to an empty file, if the format has one."""
        if self._is_csv:
            self._write(format_csv_row(COLUMNS))

    def append(self, result: Result) -> None:
        """Write and flush one row."""
        row = result.as_dict()
        line = format_csv_row(row.values()) if self._is_csv else json.dumps(row) + "\n"
        if self._utf8_only and "\\ud" in line:  # Parquet cannot store an undecodable file name
            line = json.dumps({name: _escape_surrogates(value) for name, value in row.items()}) + "\n"
        self._write(line)

    def _write(self, line: str) -> None:
        self._stream.write(line.encode(errors="backslashreplace"))
        self._stream.flush()

    def _iter_lines(self) -> Iterator[str]:
        while (line := self._stream.readline(MAX_ROW_BYTES)).endswith(b"\n"):
            yield line.decode("utf-8-sig")
        if self._stream.read(1):
            raise ValueError

    def _iter_csv_rows(self) -> Iterator[dict[str, Any]]:
        try:
            rows = csv.reader(self._iter_lines(), strict=True)
            header = next(rows, [])
            for cells in (cells for cells in rows if cells != header):
                row = dict(zip(header, cells, strict=True))
                decoded = {name: json.loads(row.get(name) or "null") for name in JSON_COLUMNS}
                yield row | decoded | {"path": unescape_cell(row["path"])}
        except csv.Error as error:
            if "end of data" not in str(error):  # else the file was truncated at a line break in a quoted path
                raise


def check_output(output_path: Path | None, resume: bool, replace: bool, list_path: Path | None = None) -> None:
    """Validate the output options before any file is scored.

    Args:
        output_path: The result file, or None for standard output.
        resume: Whether to extend an existing file.
        replace: Whether to overwrite an existing file.
        list_path: The input path list, which must not be overwritten.

    Raises:
        UsageError: The options conflict, or the suffix is not supported.
        SpooflensError: The file exists, and neither `resume` nor `replace` is set.
    """
    if output_path is None:
        if resume:
            raise UsageError("only a result file can be resumed; name it", Parameter("out"))
        return
    validate_output_file(output_path, *SUFFIXES)
    if resume and replace:
        raise UsageError("resume the file", Parameter("resume"), " or replace it", Parameter("replace"), ", not both")
    if list_path and list_path.exists() and output_path.exists() and list_path.samefile(output_path):
        raise UsageError(f"{output_path} is the list of files; write the results to another file")
    if (
        not resume
        and not replace
        and (existing_path := next(filter(Path.exists, (output_path, _get_append_path(output_path))), None))
    ):
        raise SpooflensError(
            f"{existing_path} exists; resume it", Parameter("resume"), ", or replace it", Parameter("replace")
        )


def _get_append_path(output_path: Path) -> Path:
    """Return the file that rows are appended to. Parquet does not support appending, so it gets a JSON lines file."""
    return (
        output_path.with_name(f"{output_path.name}.jsonl") if output_path.suffix.lower() == ".parquet" else output_path
    )


@contextmanager
def open_result_file(output_path: Path, resume: bool) -> Iterator[ResultFile]:
    """Lock and open a result file for appending.

    Args:
        output_path: A .csv, .jsonl or .parquet file. Parquet is written when the block succeeds.
        resume: Whether to retain the existing rows. `error` rows are dropped, so that their files are retried.

    Raises:
        SpooflensError: Another process is writing the file, or the file cannot be parsed.
    """
    is_parquet = (append_path := _get_append_path(output_path)) != output_path
    output_path.parent.mkdir(parents=True, exist_ok=True)
    with _lock_output(output_path):
        if is_parquet:  # fail before scoring, since the light install may lack DuckDB
            from spooflens.data_catalog.runs.result_files import convert_jsonl_to_parquet, convert_parquet_to_jsonl
        if is_parquet and resume and output_path.exists() and not append_path.exists():
            convert_parquet_to_jsonl(output_path, append_path)
        wrap_stream = partial(
            ResultFile, name=append_path.name, is_csv=output_path.suffix.lower() == ".csv", utf8_only=is_parquet
        )
        with atomic_write(append_path) as temporary_path, temporary_path.open("wb") as stream:
            (retained := wrap_stream(stream)).write_header()
            # Reading rejects a file that `score` did not write, such as an unrelated `NAME.parquet.jsonl`.
            if (resume or is_parquet) and append_path.exists():
                shutil.copymode(append_path, temporary_path)
                with append_path.open("rb") as existing_stream:
                    for result in wrap_stream(existing_stream).read_results():
                        if resume and result.status != "error":
                            retained.append(result)
        with append_path.open("a+b") as stream:
            yield wrap_stream(stream)
        if is_parquet:
            convert_jsonl_to_parquet(append_path, output_path)
            append_path.unlink()


@contextmanager
def _lock_output(output_path: Path) -> Iterator[None]:
    lock_path = output_path.with_name(f".{output_path.name}.lock")
    try:
        lock = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        raise SpooflensError(f"another process is writing {output_path}; give each its own file") from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            lock_path.unlink()


def _parse_result(row: dict[str, Any]) -> Result:
    path, box = os.fspath(row["path"]), row["box"] and Box(*row["box"])
    warnings = row["warnings"] or []
    codes = row.get("warning_codes") or find_warning_codes(warnings)
    fields = (row["status"], row["verdict"] or None, row["p_live"], row["threshold"], box, None)
    return Result(path, *fields, tuple(warnings), tuple(codes))


def _escape_surrogates(value: Any) -> Any:
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
