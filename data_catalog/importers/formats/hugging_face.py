"""The `parquet` format: Hugging Face shards such as data/train-00000-of-00001.parquet, with class names in metadata."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from spooflens.core.utils.errors import SpooflensError, UnreadableFileError
from spooflens.core.utils.file_search import find_files
from spooflens.core.utils.labels import SPOOF
from spooflens.data_catalog.importers.class_labels import ClassMap
from spooflens.data_catalog.importers.columns import COLUMNS, LABEL_COLUMNS, get_label_cell, read_card_class_names
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryIterator,
    ImportEntry,
    ImportSource,
    SkippedEntry,
)
from spooflens.data_catalog.importers.parquet_tables import is_scalar_type, iter_rows, open_table
from spooflens.data_catalog.importers.pixels.parquet import find_image_column
from spooflens.data_catalog.importers.splits import SplitResolver, parse_split

SUFFIX = ".parquet"
MAX_VALUE_LENGTH = 256
FIELD_ALIASES = {
    field_name: COLUMNS[field_name] for field_name in (*LABEL_COLUMNS, "attack", "subject", "domain", "split")
} | {"label_name": ("label_name", "labelname", "labelnames", "class_name")}


def _can_import(source: ImportSource, files: list[Path]) -> bool:
    if source.path.is_file():
        return source.path.suffix.lower() == SUFFIX
    tables = [path for path in files if path.suffix.lower() == SUFFIX]
    return bool(tables) and (len(tables) == len(files) or _has_image_column(tables[0]))


def _has_image_column(path: Path) -> bool:
    """Check only the schema, so that a table that exceeds a limit is detected, then rejected with its reason."""
    try:
        return bool(find_image_column(pq.read_schema(path)))
    except (UnreadableFileError, OSError, UnicodeError, pa.ArrowException):
        return False


def _iter_entries(source: ImportSource) -> EntryIterator:
    splits = SplitResolver(source, use_source_name=True)
    for path in [source.path] if source.path.is_file() else find_files(source.path, frozenset({SUFFIX})):
        try:
            yield from _iter_table_entries(
                path, source, splits.resolve(path, [*splits.get_directory_names(path), path.stem])
            )
        except UnreadableFileError as error:
            yield SkippedEntry(path, str(error))


def _iter_table_entries(path: Path, source: ImportSource, split: str | None) -> EntryIterator:
    with open_table(path) as table:
        find_image_column(table.schema_arrow)
        columns = _select_columns(table.schema_arrow)
        names = {
            field_name: _read_class_names(table.schema_arrow.metadata, name) for field_name, name in columns.items()
        }
        class_names = names.pop("label", None) or _read_label_names(table, columns) or read_card_class_names(source)
        classes = ClassMap(path, source.live_label, class_names)
        for row_index, values in enumerate(iter_rows(table, list(set(columns.values())))):
            row = {
                field_name: _format_cell(values[name], names.get(field_name, []))
                for field_name, name in columns.items()
            }
            try:
                fields = classes.get_fields(get_label_cell(row))
            except ValueError as error:
                raise SpooflensError(f"{path.name}: {error}") from None
            copied_fields = ("subject", "domain", "attack") if fields.get("label") == SPOOF else ("subject", "domain")
            fields |= {field_name: row[field_name] for field_name in copied_fields if row.get(field_name)}
            yield ImportEntry(
                path, split=parse_split(row.get("split", "")) or split, storage="npy", row=row_index, **fields
            )


def _select_columns(schema: pa.Schema) -> dict[str, str]:
    """Return the name of the column that holds each field of FIELD_ALIASES."""
    present = {field.name.lower(): field.name for field in schema if is_scalar_type(field.type)}
    columns = {
        field_name: name
        for field_name, aliases in FIELD_ALIASES.items()
        if (name := next(filter(None, map(present.get, aliases)), None))
    }
    unsupported = [
        field for field in schema if field.name.lower() in FIELD_ALIASES["label"] and not pa.types.is_null(field.type)
    ]
    if unsupported and columns.keys().isdisjoint(LABEL_COLUMNS):
        raise UnreadableFileError(f"the column {unsupported[0].name} must hold one text or number in each row")
    return columns


def _read_label_names(table: pq.ParquetFile, columns: dict[str, str]) -> dict[str, str]:
    """Return the class names of a table that has a name beside each numeric label."""
    if not {"label", "label_name"} <= columns.keys():
        return {}
    label, name = columns["label"], columns["label_name"]
    rows = iter_rows(table, list({label, name}))
    return {_format_cell(row[label], []): _format_cell(row[name], []) for row in rows if isinstance(row[name], str)}


def _format_cell(value: Any, names: list[str]) -> str:
    text = "" if value is None else str(names[value] if value in range(len(names)) else value)
    if len(text) > MAX_VALUE_LENGTH:
        raise UnreadableFileError(f"a label or other metadata value is longer than {MAX_VALUE_LENGTH} characters")
    return text


def _read_class_names(metadata: Any, column: str) -> list[str]:
    try:
        return list(json.loads(metadata[b"huggingface"])["info"]["features"][column]["names"])
    except (LookupError, TypeError, ValueError):
        return []


PARQUET = DatasetFormat("parquet", "Parquet tables of pictures", _can_import, _iter_entries)
