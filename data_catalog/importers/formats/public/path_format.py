"""Define dataset formats whose metadata is encoded in file paths."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from spooflens.core.utils.file_search import MEDIA_SUFFIXES, VIDEO_SUFFIXES, find_files
from spooflens.core.utils.labels import LIVE, SPOOF
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryFields,
    EntryIterator,
    ImportEntry,
    ImportSource,
    SkippedEntry,
)
from spooflens.data_catalog.importers.list_files import report_missing_list

DATA_SUFFIXES = MEDIA_SUFFIXES | {".hdf5", ".h5", ".npy", ".parquet"}
VIDEO_SUFFIX_PATTERN = f"(?:{'|'.join(map(re.escape, sorted(VIDEO_SUFFIXES)))})"
IMAGE_SUFFIX_PATTERN = r"\.(?:jpe?g|png|bmp)"

ListData = Mapping[str, Any]
"""The parsed contents of a dataset's own list files."""
PathMatch = re.Match[str]
PathParser = Callable[[PathMatch, ListData], EntryFields]


def define_path_format(
    name: str,
    title: str,
    pattern: str,
    *,
    ignore: str = "(?!)",
    read_lists: Callable[[ImportSource], ListData] = lambda _: {},
) -> Callable[[PathParser], DatasetFormat]:
    """Return a decorator that turns a path parser into a `DatasetFormat`.

    The parser takes a path's match and the list data, and returns the fields of an `ImportEntry`. It may add the key
    `missing_list`, with the name of a list file that was not found and the consequence.

    Args:
        name: The value of the `layout` option that selects the format.
        title: The display name.
        pattern: A regex for the end of the absolute path, so that a dataset's parent or one split also imports.
        ignore: A regex for files that belong to the dataset but are not samples, such as depth maps.
        read_lists: Reads the dataset's list files, once for each iteration over the source.
    """
    path_pattern, ignore_pattern = re.compile(f"/(?:{pattern})$", re.IGNORECASE), re.compile(ignore, re.IGNORECASE)

    def can_import(source: ImportSource, files: list[Path]) -> bool:
        matches = [bool(path_pattern.search(path.as_posix())) for path in files if not is_ignored(source.path, path)]
        return 2 * sum(matches) > len(matches)

    def is_ignored(root: Path, path: Path) -> bool:
        return bool(ignore_pattern.search(f"/{path.relative_to(root).as_posix()}"))

    def create_format(parse_path: PathParser) -> DatasetFormat:
        def iter_entries(source: ImportSource) -> EntryIterator:
            listed, missing_lists = read_lists(source), set()
            for path in find_files(source.path, DATA_SUFFIXES):
                if is_ignored(source.path, path):
                    continue
                if not (match := path_pattern.search(path.as_posix())):
                    yield SkippedEntry(path, f"not named like a file of {title}")
                    continue
                is_video = path.suffix.lower() in VIDEO_SUFFIXES | {".hdf5", ".h5"}
                video = match[0][1:].removesuffix(path.suffix) if is_video else None
                fields = {"video": video, **parse_path(match, listed)}
                missing_lists.add(fields.pop("missing_list", None))
                yield ImportEntry(path, **fields)
            yield from (report_missing_list(source, *missing) for missing in sorted(filter(None, missing_lists)))

        return DatasetFormat(name, title, can_import, iter_entries)

    return create_format


def get_attack_fields(attack: str | None) -> EntryFields:
    """Return the `label` and `attack` fields for an attack type, where None means live."""
    return {"label": SPOOF if attack else LIVE, "attack": attack}
