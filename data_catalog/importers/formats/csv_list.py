"""The `csv` format: a path in each row, with optional label, attack, subject, split, video, domain and box."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import Parameter, SpooflensError
from spooflens.core.utils.file_search import VIDEO_SUFFIXES, find_files
from spooflens.core.utils.labels import LIVE, SPOOF, Label
from spooflens.data_catalog.importers.class_labels import normalize_label, parse_class
from spooflens.data_catalog.importers.columns import (
    COLUMNS,
    LABEL_COLUMNS,
    get_label_cell,
    parse_boolean_cell,
    read_card_class_names,
)
from spooflens.data_catalog.importers.csv_rows import CsvRow, create_row_error, read_rows
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryFields,
    EntryIterator,
    ImportEntry,
    ImportSource,
    SkippedEntry,
    infer_storage,
)
from spooflens.data_catalog.importers.formats.plain import PLAIN, has_labels
from spooflens.data_catalog.importers.label_vocabulary import lookup_attack
from spooflens.data_catalog.importers.list_files import CaseInsensitiveResolver, find_lists
from spooflens.data_catalog.importers.splits import SplitResolver, find_split, parse_split

LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl")
AMBIGUOUS_THOUSANDS = re.compile(r"[1-9][.,]\d{3}")
HEADER_HINT = "the column path, and label if there are labels"
METADATA_NAMES = ("metadata.csv", "metadata.tsv", "metadata.jsonl", "metadata.parquet")
INHERITED_FIELDS = ("subject", "split", "domain")
DETECTION_FILE_COUNT = 2000


def _can_import(source: ImportSource, files: list[Path]) -> bool:
    if source.path.is_file():
        return True
    return bool(_find_metadata(source) if has_labels(source.path, files) else _find_labeled_lists(source))


def _find_metadata(source: ImportSource) -> list[Path]:
    """Return Hugging Face metadata files. They need no label column, since class directories supply the labels."""
    candidates = find_lists(source, *METADATA_NAMES, parent_levels=0)
    return [path for path in candidates if _is_list(path, needs_label=False)]


def _find_labeled_lists(source: ImportSource) -> list[Path]:
    """Return the single labeled list near the top of the source, or else the lists for each split or directory."""
    candidates = find_lists(source, "*.csv", "*.tsv", "*.jsonl", "metadata.parquet")
    lists = [path for path in candidates if path.is_relative_to(source.path) and _is_list(path)]
    split_lists = [path for path in lists if _get_list_split(path, source) or path.stem.lower() == "metadata"]
    return lists if len(lists) == 1 else split_lists


def _get_list_split(table: Path, source: ImportSource) -> str | None:
    """Return the split that a list's path names, as in train.csv or train/metadata.csv."""
    if table == source.path:
        return None
    return find_split(table.relative_to(source.path.parent).with_suffix("").parts[1:])


def _is_list(path: Path, needs_label: bool = True) -> bool:
    try:
        _, first = next(read_rows(path, COLUMNS, ("path",), HEADER_HINT), (0, {}))
        return not (needs_label and first.keys().isdisjoint(LABEL_COLUMNS))
    except SpooflensError:
        return False


def _iter_entries(source: ImportSource) -> EntryIterator:
    if source.path.is_file():
        return _read_tables(source, [source.path], {})
    files = list(islice(find_files(source.path), DETECTION_FILE_COUNT))
    if has_labels(source.path, files) and (tables := _find_metadata(source)):
        return _merge_metadata(source, tables)
    return _read_tables(source, _find_labeled_lists(source), {})


def _merge_metadata(source: ImportSource, tables: list[Path]) -> EntryIterator:
    """Yield the entries of `tables`, with missing fields and unlisted files supplied by the class directories."""
    inferred = {entry.path: entry for entry in PLAIN.iter_entries(replace(source, live_label=None))}
    listed: dict[Path, list[ImportEntry | SkippedEntry]] = {}
    for entry in _read_tables(source, tables, inferred):
        listed.setdefault(entry.path, []).append(entry)
    for path, entry in inferred.items():
        if path not in tables:
            yield from listed.pop(path, [entry])
    for entries in listed.values():
        yield from entries


def _read_tables(
    source: ImportSource, tables: list[Path], inferred: Mapping[Path, ImportEntry | SkippedEntry]
) -> EntryIterator:
    if not tables:
        raise SpooflensError(f"{source.path.name} holds neither one CSV list nor one per split; name the list itself")
    labels_by_key: dict[tuple[Path, int | None], Label | None] = {}
    videos: dict[str, tuple[str | None, ...]] = {}
    cells, path_resolver, splits = set(), CaseInsensitiveResolver(), SplitResolver(source)
    from_hub = tables[0].stem.lower() == "metadata"
    names = read_card_class_names(source) if from_hub else {}
    rows = ((path, *row) for path in tables for row in read_rows(path, COLUMNS, ("path",), HEADER_HINT))
    for path, row_number, row in rows:
        try:
            cell = normalize_label(label := get_label_cell(row))
            if not row["path"] or "\0" in row["path"]:
                raise ValueError("the path is empty or invalid")
            file = _resolve_listed_path(path, row["path"].replace("\\", "/"), path_resolver)
            default = candidate if isinstance(candidate := inferred.get(file), ImportEntry) else None
            if not row.get("split"):
                # A list with a split column leaves a cell empty on purpose, as an exported dataset does.
                use_directories = default is None and (from_hub or "split" not in row)
                row["split"] = _get_list_split(path, source) or (splits.resolve(file) if use_directories else "") or ""
            if len(tables) > 1:  # the same relative path may occur in several lists
                row["path"] = str(file.relative_to(source.path) if file.is_relative_to(source.path) else file)
            entry = _create_entry(file, row, _parse_class(names.get(cell, label), cell, source.live_label, default))
            if parse_boolean_cell(row, "excluded"):
                yield SkippedEntry(file, "the list excludes it")
                continue
            if entry.label != labels_by_key.get(key := (file, entry.row), entry.label):
                raise ValueError(f"{row['path']} is listed twice, with different labels")
            video_fields = (entry.label, entry.subject, entry.domain)
            if entry.video and videos.setdefault(entry.video, video_fields) != video_fields:
                raise ValueError(
                    f"video {entry.video} has another label, subject or domain above; give each its own id"
                )
        except ValueError as error:
            raise create_row_error(path, row_number, *error.args) from None
        yield SkippedEntry(entry.path, "listed twice") if key in labels_by_key else _apply_defaults(entry, default)
        labels_by_key[key] = entry.label
        cells.add(cell)
    if source.live_label and normalize_label(source.live_label) not in cells and LIVE not in labels_by_key.values():
        raise SpooflensError(
            f"no row of {tables[0].name} has the label {source.live_label!r}; check the live label",
            Parameter("live_label"),
        )


def _parse_class(name: str, class_id: str, live_label: str | None, default: ImportEntry | None) -> EntryFields:
    """Parse a class cell, falling back to the directory's label if the cell is empty or ambiguous, such as 0."""
    directory_fields = {"label": default.label, "attack": default.attack} if default and default.label else {}
    try:
        return parse_class(name, live_label, class_id) or directory_fields
    except ValueError:
        if directory_fields:
            return directory_fields
        raise


def _apply_defaults(entry: ImportEntry, default: ImportEntry | None) -> ImportEntry:
    if default is None:
        return entry
    fields = (*INHERITED_FIELDS, "attack", "video") if entry.label == default.label else INHERITED_FIELDS
    return replace(entry, **{name: getattr(entry, name) or getattr(default, name) for name in fields})


def _resolve_listed_path(table: Path, listed: str, path_resolver: CaseInsensitiveResolver) -> Path:
    """Resolve `listed` beside `table`, or a bare name in a sibling directory such as `images`, or `train` for
    train.csv.
    """
    if os.path.lexists(file := path_resolver.resolve(table.parent, listed)) or "/" in listed:
        return file
    directories = (table.with_name(name) for name in (table.stem, f"{table.stem}_images", "images", "videos"))
    directory = next(filter(os.path.lexists, directories), None)
    return path_resolver.resolve(directory, listed) if directory else file


def _create_entry(path: Path, row: CsvRow, class_fields: EntryFields) -> ImportEntry:
    label, attack = class_fields.get("label"), row.get("attack", "")
    split = row.get("split")
    if split and not parse_split(split):
        raise ValueError(f"the split is {split!r}; write train, dev or test")
    cropped, array_row = parse_boolean_cell(row, "cropped"), _parse_array_row_index(row.get("row"))
    return ImportEntry(
        path,
        label,
        attack=(lookup_attack(attack) or attack.lower() or class_fields["attack"]) if label == SPOOF else None,
        subject=row.get("subject") or None,
        split=parse_split(split or ""),
        video=row.get("video") or (row["path"] if path.suffix.lower() in VIDEO_SUFFIXES else None),
        domain=row.get("domain") or None,
        box=_parse_box(row),
        cropped=cropped,
        storage=infer_storage(path, array_row, cropped),
        row=array_row,
    )


def _parse_array_row_index(cell: str | None) -> int | None:
    if cell and not (cell.isdecimal() and len(cell) < 10):
        raise ValueError(f"array_row is {cell!r}; expected a non-negative integer")
    return int(cell) if cell else None


def _parse_box(row: CsvRow) -> Box | None:
    cells = [row.get(side, "") for side in Box._fields]
    if not any(cells):
        return None
    if any(map(str.isdecimal, cells)) and (ambiguous := next(filter(AMBIGUOUS_THOUSANDS.fullmatch, cells), None)):
        raise ValueError(f"{ambiguous} could be a fraction or over a thousand; write the box as integer pixels")
    try:
        return Box(*(round(float(cell.replace(",", "."))) for cell in cells))
    except (ValueError, OverflowError):
        raise ValueError("box_x, box_y, box_width and box_height must all be numbers of pixels") from None


CSV_LIST = DatasetFormat("csv", "a CSV list", _can_import, _iter_entries)
