"""Read encoded images from the rows of a Parquet file, as Hugging Face stores them."""

import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
from PIL import Image

from spooflens.core.media.image_io import read_image
from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.parallel import MAX_WORKERS
from spooflens.data_catalog.importers.parquet_tables import MAX_BATCH_BYTES, iter_rows, open_table


def find_image_column(schema: pa.Schema) -> str:
    """Return the name of a binary column, or of a struct column with a `bytes` field, preferring `image`."""
    names = [field.name for field in schema if _has_bytes(field.type)]
    if not names:
        raise UnreadableFileError("the table has no image column")
    return str(min(names, key=lambda name: name.lower() != "image"))


def read_parquet_image(path: Path, row: int) -> Image.Image:
    """Decode the image in `row`. Sequential reads are fastest. Raises UnreadableFileError."""
    with _cursor_lock:
        try:
            content = _get_image_cursor(path, path.stat().st_mtime_ns).read(row)
        except OSError as error:
            raise UnreadableFileError(f"the table cannot be read: {error.strerror}") from error
    if not content:
        raise UnreadableFileError("the row has no image")
    return read_image(content).image


def _has_bytes(data_type: pa.DataType) -> bool:
    if pa.types.is_struct(data_type):
        return any(field.name == "bytes" and _is_binary(field.type) for field in data_type)
    return _is_binary(data_type)


def _is_binary(data_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    return bool(pa.types.is_binary(data_type) or pa.types.is_large_binary(data_type))


class _ImageCursor:
    """Reads a table's images forward, since Parquet can seek only to the start of a row group."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with open_table(path) as table:
            row_counts = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
        self._group_starts = [0, *accumulate(row_counts)]
        self._images: Iterator[bytes | None] = iter(())
        self._next_row = self._end_row = 0
        # Worker threads request rows slightly out of order.
        self._recent: deque[tuple[int, bytes | None]] = deque(maxlen=2 * MAX_WORKERS)

    def read(self, row: int) -> bytes | None:
        if row in (recent := dict(self._recent)):
            return recent[row]
        if not self._next_row <= row < self._end_row:
            self._seek(row)
        for content in self._images:
            self._recent.append((self._next_row, content))
            self._next_row += 1
            while sum(len(cached or b"") for _, cached in self._recent) > MAX_BATCH_BYTES:
                self._recent.popleft()
            if self._next_row > row:
                if self._next_row == self._end_row:
                    self._images = iter(())  # closes the file, which Windows could not delete otherwise
                return content
        self._end_row = 0
        raise UnreadableFileError("the row group is corrupt")

    def _seek(self, row: int) -> None:
        if row >= self._group_starts[-1]:
            raise UnreadableFileError(f"row {row} is out of range for the table")
        group = bisect_right(self._group_starts, row) - 1
        self._next_row, self._end_row = self._group_starts[group : group + 2]
        self._images = _iter_images(self._path, group)


def _iter_images(path: Path, group: int) -> Iterator[bytes | None]:
    with open_table(path) as table:
        name = find_image_column(table.schema_arrow)
        is_struct = any(field.name == name and pa.types.is_struct(field.type) for field in table.schema_arrow)
        for row in iter_rows(table, [f"{name}.bytes" if is_struct else name], [group]):
            yield row[name]["bytes"] if is_struct and row[name] else row[name]


_cursor_lock = threading.Lock()


@lru_cache(maxsize=2)
def _get_image_cursor(path: Path, modified_ns: int) -> _ImageCursor:
    return _ImageCursor(path)
