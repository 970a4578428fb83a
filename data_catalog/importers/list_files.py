"""Find and read the list files that are distributed with a dataset."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from spooflens.core.utils.file_search import MEDIA_SUFFIXES
from spooflens.data_catalog.importers.entries import ImportSource, SkippedEntry

LEVELS_BELOW = 3
LEVELS_ABOVE = 4
LISTED_PATH = re.compile(
    rf"\"?(.+?(?:{'|'.join(map(re.escape, sorted(MEDIA_SUFFIXES)))}))(?:$|[\s,;|\"])", re.IGNORECASE
)


def find_lists(source: ImportSource, *patterns: str, parent_levels: int = LEVELS_ABOVE) -> list[Path]:
    """Return the files that match any of `patterns`, ignoring case.

    Lists are near a dataset's root, and the source may be a parent or a subdirectory of that root. The source is
    searched to a depth of LEVELS_BELOW, and if that finds nothing, its parents are searched.

    Args:
        source: The import source.
        *patterns: Glob patterns.
        parent_levels: How many parents to search. Use fewer for a common name, which could be another dataset's.
    """
    patterns = tuple(re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", p.lower()) for p in patterns)

    def search(directory: Path, levels: int) -> list[Path]:
        globs = ["*/" * depth + pattern for depth in range(levels) for pattern in patterns]
        with suppress(OSError):  # a parent directory may be unreadable
            found = {path for glob in globs for path in directory.glob(glob) if not path.name.startswith(".")}
            return sorted(path for path in found if path.is_file() and source.can_read(path))
        return []

    outside = (search(directory, 1) for directory in source.path.parents[:parent_levels])
    return search(source.path, LEVELS_BELOW) or next(filter(None, outside), [])


def report_missing_list(source: ImportSource, name: str, consequence: str) -> SkippedEntry:
    """Return a skipped entry that reports the missing list `name` and its `consequence`."""
    return SkippedEntry(source.path / name, f"this list was not found, so {consequence}")


def read_list_lines(path: Path) -> Iterator[str]:
    """Yield the non-empty lines of a list, stripped, with backslashes converted to slashes."""
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        yield from filter(None, (line.replace("\\", "/").strip() for line in lines))


def read_list_fields(path: Path) -> Iterator[list[str]]:
    """Yield each line's fields, split at any common delimiter. Fields cannot contain spaces."""
    return filter(None, (re.findall(r'[^\s,;|"]+', line) for line in read_list_lines(path)))


class CaseInsensitiveResolver:
    """Resolves listed paths regardless of case and Unicode normalization, for lists written on Windows or macOS."""

    def __init__(self) -> None:
        self._names: dict[Path, dict[str, list[str]]] = {}

    def resolve(self, directory: Path, listed: str) -> Path:
        """Return `directory / listed`, or, if that does not exist, its only case-insensitive match."""
        with suppress(OSError):
            if not (directory / listed).exists():
                path = directory
                for part in Path(listed).parts:
                    names = self._list_names(path).get(_fold_name(part), [])
                    path /= names[0] if len(names) == 1 else part
                if path.exists():
                    return path
        return directory / listed

    def _list_names(self, directory: Path) -> dict[str, list[str]]:
        if directory not in self._names:
            names: dict[str, list[str]] = {}
            for path in directory.iterdir():
                names.setdefault(_fold_name(path.name), []).append(path.name)
            self._names[directory] = names
        return self._names[directory]


def _fold_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
