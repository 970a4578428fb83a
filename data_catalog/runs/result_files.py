"""Conversion of the output of `spooflens score` between JSON Lines and Parquet."""

import glob
from pathlib import Path

import duckdb

from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.errors import SpooflensError

COLUMNS = {
    "path": "VARCHAR",
    "status": "VARCHAR",
    "verdict": "VARCHAR",
    "p_live": "DOUBLE",
    "threshold": "DOUBLE",
    "box": "INTEGER[]",
    "error": "VARCHAR",
    "warnings": "VARCHAR[]",
    "warning_codes": "VARCHAR[]",
}


def convert_jsonl_to_parquet(jsonl_path: Path, parquet_path: Path) -> None:
    """Convert a JSON Lines result file to Parquet, with the column types in `COLUMNS`."""
    source = f"read_json($source, format = 'newline_delimited', columns = {COLUMNS}, hive_partitioning = false)"
    _copy_rows(source, jsonl_path, "FORMAT parquet, ROW_GROUP_SIZE 20000", parquet_path)


def convert_parquet_to_jsonl(parquet_path: Path, jsonl_path: Path) -> None:
    """Convert a Parquet result file to JSON Lines."""
    _copy_rows("read_parquet($source, hive_partitioning = false)", parquet_path, "FORMAT json", jsonl_path)


def _copy_rows(reader: str, source: Path, options: str, target: Path) -> None:
    """Copy with a single thread, which limits the number of rows in memory."""
    try:
        with (
            atomic_write(target) as temporary_path,
            duckdb.connect(config={"threads": 1, "temp_directory": ""}) as database,
        ):
            paths = {"source": glob.escape(str(source.absolute())), "target": str(temporary_path.absolute())}
            database.execute(f"SET enable_progress_bar = false; COPY (FROM {reader}) TO $target ({options})", paths)
    except duckdb.Error as error:
        raise SpooflensError(f"cannot convert {source.name} to {target.name}: {str(error).splitlines()[0]}") from None
