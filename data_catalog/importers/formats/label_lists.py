"""The `lists` format: text files with one path in each line.

The label is in the list's file name, as in CLIENT_TRAIN.txt, or follows each path.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.file_search import VIDEO_SUFFIXES, find_files
from spooflens.data_catalog.importers.class_labels import ClassMap
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryFields,
    EntryIterator,
    ImportEntry,
    ImportSource,
)
from spooflens.data_catalog.importers.formats.plain import has_labels, parse_subject
from spooflens.data_catalog.importers.label_vocabulary import get_label_hint, has_only_keywords, parse_name
from spooflens.data_catalog.importers.list_files import (
    LISTED_PATH,
    CaseInsensitiveResolver,
    find_lists,
    read_list_lines,
)
from spooflens.data_catalog.importers.splits import SplitResolver, parse_split, select_split

MAX_DIRECTORIES = 20


def read_label_lists(source: ImportSource) -> dict[Path, EntryFields]:
    """Return the label and split of each listed file that exists."""
    tables = [table for table in find_lists(source, "*.txt", parent_levels=1) if _is_source_list(table, source)]
    explicit_labels = {parse_name(table.stem).label for table in tables} - {None}
    listed: dict[Path, EntryFields] = {}
    path_resolver = CaseInsensitiveResolver()
    for table in tables:
        parsed, hint = parse_name(table.stem), get_label_hint(table.stem)
        label = parsed.label or (hint if explicit_labels - {hint} else None)
        if not label and not (
            table.is_relative_to(source.path) and _parse_line_class(next(read_list_lines(table), ""))
        ):
            continue
        directories, classes = None, ClassMap(table, source.live_label)
        for name in filter(None, map(LISTED_PATH.match, read_list_lines(table))):
            directories = (
                directories or [path for path in sorted(table.parent.iterdir()) if path.is_dir()][:MAX_DIRECTORIES]
            )
            if not (file := _resolve_listed_path(name[1], [[table.parent], [source.path], directories], path_resolver)):
                continue
            fields = {"label": label} if label else classes.get_fields(_parse_line_class(name.string))
            if not fields:
                continue
            if (existing := listed.setdefault(file, fields | {"split": None}))["label"] != fields["label"]:
                raise SpooflensError(f"{file.name} is listed as both live and spoof; see {table.name}")
            existing["split"] = select_split({existing["split"], parse_split(table.stem)})
    return listed


def _parse_line_class(line: str) -> str | None:
    """Return the single word or integer after the path. Several values are a box, and a fraction is a score."""
    match = (name := LISTED_PATH.match(line)) and re.fullmatch(r'[\s,;|"]*([\w-]+)"?', line[name.end() :])
    return match[1] if match else None


def _is_source_list(table: Path, source: ImportSource) -> bool:
    """Accept a list outside the source only if its name is all keywords, such as CLIENT_TRAIN."""
    return table.is_relative_to(source.path) or has_only_keywords(table.stem)


def _resolve_listed_path(
    line: str, directory_groups: Sequence[Sequence[Path]], path_resolver: CaseInsensitiveResolver
) -> Path | None:
    """Return the file at the longest existing suffix of `line`, which may start with its author's directories."""
    parts = line.strip("/").split("/")
    for start in range(len(parts)):
        for directories in directory_groups:
            candidates = (path_resolver.resolve(directory, "/".join(parts[start:])) for directory in directories)
            if len(existing := [path for path in candidates if path.is_file()]) == 1:
                return existing[0]
    return None


def _can_import(source: ImportSource, files: list[Path]) -> bool:
    return not has_labels(source.path, files) and not read_label_lists(source).keys().isdisjoint(files)


def _iter_entries(source: ImportSource) -> EntryIterator:
    listed, splits = read_label_lists(source), SplitResolver(source)
    splits.declare_from_lists(source.path)
    for path in find_files(source.path):
        video = path.relative_to(source.path).as_posix() if path.suffix.lower() in VIDEO_SUFFIXES else None
        fields = listed.get(path, {})
        fields["split"] = fields.get("split") or splits.resolve(path)
        yield ImportEntry(path, subject=parse_subject(path.stem), video=video, **fields)


LABEL_LISTS = DatasetFormat("lists", "lists of paths", _can_import, _iter_entries)
