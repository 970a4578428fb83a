"""Stream the columns of a Parquet file in bounded memory."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spooflens.core.utils.errors import UnreadableFileError
from spooflens.data_catalog.importers.limits import MAX_EXPANSION, MAX_ROWS

MAX_GROUP_BYTES = 2 << 30
MAX_BATCH_BYTES = 64 << 20
MAX_BATCH_ROWS = 4096
READ_BUFFER_BYTES = 1 << 20


@contextmanager
def open_table(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file without reading any row.

    Raises:
        UnreadableFileError: The file is damaged, or its footer declares more than a limit allows.
    """
    try:
        with pq.ParquetFile(path, buffer_size=READ_BUFFER_BYTES, pre_buffer=False) as table:
            _check_limits(table.metadata, path.stat().st_size)
            yield table
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise UnreadableFileError("not a Parquet file, or it is truncated") from error


def is_scalar_type(data_type: pa.DataType) -> bool:
    """Return whether a value is text, a number or the like. One list can decode to any size, so lists are not read."""
    if pa.types.is_dictionary(data_type):
        return is_scalar_type(data_type.value_type)
    is_text = pa.types.is_string(data_type) or pa.types.is_large_string(data_type) or pa.types.is_string_view(data_type)
    return bool(is_text or pa.types.is_primitive(data_type) or pa.types.is_decimal(data_type))


def iter_rows(
    table: pq.ParquetFile, columns: Sequence[str], groups: Sequence[int] | None = None
) -> Generator[dict[str, Any], None, None]:
    """Yield each row's values by column name.

    Args:
        table: A table from `open_table`.
        columns: Paths of columns that hold no lists, such as `label` or `image.bytes`.
        groups: The row groups to read, or None for all.
    """
    for group in range(table.num_row_groups) if groups is None else groups:
        metadata = table.metadata.row_group(group)
        if not columns:
            yield from ({} for _ in range(metadata.num_rows))
            continue
        # With dictionary or delta encoding, every row can decode to the size of its whole column chunk.
        max_row_bytes = sum(
            chunk.total_uncompressed_size for chunk in _get_chunks(metadata) if chunk.path_in_schema in columns
        )
        batch_size = min(max(MAX_BATCH_BYTES // max(max_row_bytes, 1), 1), MAX_BATCH_ROWS)
        for batch in table.iter_batches(batch_size, [group], list(columns), use_threads=False):
            yield from batch.to_pylist()


def _get_chunks(group: pq.RowGroupMetaData) -> Iterator[pq.ColumnChunkMetaData]:
    return map(group.column, range(group.num_columns))


def _check_limits(metadata: pq.FileMetaData, file_size: int) -> None:
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    if (row_count := sum(abs(group.num_rows) for group in groups)) > MAX_ROWS:
        raise UnreadableFileError(f"the table has {row_count:,} rows, and the limit is {MAX_ROWS:,}; shard it")
    sizes = [sum(chunk.total_uncompressed_size for chunk in _get_chunks(group)) for group in groups]
    if max(sizes, default=0) > MAX_GROUP_BYTES:
        raise UnreadableFileError(f"a row group is larger than {MAX_GROUP_BYTES >> 30} GiB; write smaller row groups")
    if max(sizes, default=0) > max(MAX_BATCH_BYTES, MAX_EXPANSION * file_size):
        raise UnreadableFileError(f"a row group decompresses to more than {MAX_EXPANSION} times the file's size")
