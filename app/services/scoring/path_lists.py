"""File selection for a bulk job: path lists, shards, and the files that are already scored."""

import codecs
import hashlib
import io
import os
import re
import sys
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from spooflens.core.utils.csv_writer import unescape_cell
from spooflens.core.utils.errors import SpooflensError, UsageError

MAX_LINE_LENGTH = 32_768


@contextmanager
def open_path_list(file: Path) -> Iterator[Iterator[Path]]:
    """Open a text file with one path on each line, and yield a lazy iterator over the paths.

    Args:
        file: The list, in UTF-8 or UTF-16. `-` is standard input.
    """
    with open(sys.stdin.fileno() if str(file) == "-" else file, "rb", closefd=str(file) != "-") as stream:
        # PowerShell's `>` and Notepad's "Unicode" write UTF-16. A file name need not be valid UTF-8.
        is_utf16 = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        text = io.TextIOWrapper(stream, *(("utf-16", "replace") if is_utf16 else ("utf-8-sig", "surrogateescape")))
        yield _parse_paths(text, "standard input" if str(file) == "-" else file.name)


def _parse_paths(text: io.TextIOWrapper, name: str) -> Iterator[Path]:
    for line_number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH), ""), start=1):
        if "\0" in line or len(line) == MAX_LINE_LENGTH:
            raise SpooflensError(
                f"line {line_number} of {name} is not a path; a path list is a text file with one path on each line"
            )
        raw_path = line.removesuffix("\n")
        # Spreadsheets and "Copy as path" add quotes, editors add spaces, and concatenated files contain BOMs.
        if stripped_path := raw_path.strip().lstrip("\ufeff").strip('"'):
            yield Path(raw_path if stripped_path != raw_path and os.path.lexists(raw_path) else stripped_path)


@dataclass(frozen=True)
class Shard:
    """Every `count`th file, starting at position `index`.

    `index` is 1-based, and 0 is equivalent to `count`, so the indices 0 to `count - 1` also cover every file.
    """

    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `I/N`.

        Raises:
            UsageError: `text` is malformed, N is 0, or I exceeds N.
        """
        match = re.fullmatch(r" *(\d{1,9}) */ *(\d{1,9}) *", text)
        if not match or not int(match[2]) or int(match[1]) > int(match[2]):
            raise UsageError(f"a shard is I/N with I from 1 to N, such as 2/8, not {text!r}")
        return cls(int(match[1]), int(match[2]))

    def contains(self, position: int) -> bool:
        """Return whether the file at the 1-based `position` belongs to this shard."""
        return position % self.count == self.index % self.count


class CompletedFiles:
    """A multiset of the paths that already have result rows, stored as hashes in 12 bytes each."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._keys, counts = np.unique(array("Q", map(_hash_path, paths)), return_counts=True)
        self._counts = counts.astype(np.uint32)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def pop_path(self, path: Path) -> bool:
        """Remove one occurrence of `path`, and return whether there was one."""
        if not self._keys.size:
            return False
        key = np.uint64(_hash_path(str(path)))
        index = self._keys.searchsorted(key)
        if index == len(self._keys) or self._keys[index] != key or not self._counts[index]:
            return False
        self._counts[index] -= 1
        return True


def _hash_path(path: str) -> int:
    """Hash a path so that its given form and its form in any result file are equal."""
    name = os.path.abspath(unescape_cell(path)).encode(errors="backslashreplace")  # noqa: PTH100 (links are not followed)
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest())
