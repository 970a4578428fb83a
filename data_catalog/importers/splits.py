"""Assign files to train, dev and test, by one rule for every dataset format."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.file_search import MEDIA_SUFFIXES
from spooflens.data_catalog.importers.columns import COLUMNS
from spooflens.data_catalog.importers.csv_rows import read_rows
from spooflens.data_catalog.importers.dataset_card import read_split_patterns
from spooflens.data_catalog.importers.entries import ImportSource
from spooflens.data_catalog.importers.label_vocabulary import lookup_split, parse_name
from spooflens.data_catalog.importers.list_files import LISTED_PATH, CaseInsensitiveResolver, read_list_lines

SPLIT_PRIORITY = ("test", "dev", "train")
"""A file that is declared in several splits is held out."""
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl")


def parse_split(name: str, strict: bool = False) -> str | None:
    """Return the split whose keyword is a word of `name`, as Hugging Face does: `test_unseen` but not `latest`.

    Args:
        name: A directory name, a file's stem or a table cell.
        strict: Reject a name with unknown words, where it is likely to name something else, such as a project.
    """
    meaning = parse_name(name.removeprefix("partial-").removeprefix("autosplit_"))  # the Hub's and Ultralytics'
    return meaning.split if meaning.is_unambiguous or not strict else None


def find_split(names: Sequence[str]) -> str | None:
    """Return the split of a path's components, given outermost first.

    A bare keyword has priority, so `training_data/test` is test. Otherwise the innermost name decides.
    """
    return next(filter(None, [*map(lookup_split, names), *map(parse_split, reversed(names))]), None)


def select_split(declared: Collection[str | None]) -> str | None:
    """Return the split of a file that is declared in all of `declared`."""
    return next((split for split in SPLIT_PRIORITY if split in declared), None)


class SplitResolver:
    """Assigns the files of one source to splits: by the dataset's own declarations, and otherwise by name."""

    def __init__(self, source: ImportSource, use_source_name: bool = False) -> None:
        """With `use_source_name`, a source such as `export/test` or `export/test/images` names its own split."""
        self._source, self._path_resolver = source, CaseInsensitiveResolver()
        self.root = source.path if source.path.is_dir() else source.path.parent
        source_names = self.root.parts[-2 if self.root.name.lower() == "images" else -1 :]
        self._default = find_split([name for name in source_names if use_source_name and parse_split(name, True)])
        self._patterns = read_split_patterns(source)
        self._declared: dict[Path, set[str]] = {}

    def resolve(self, path: Path, names: Sequence[str] | None = None) -> str | None:
        """Return the split of the file at `path`. `names` defaults to its directories within the source."""
        named = find_split(self.get_directory_names(path) if names is None else names)
        declared = {parse_split(pattern.split) for pattern in self._patterns if pattern.matches(path)}
        if self._declared:
            declared.update(next(filter(None, map(self._declared.get, (path, *path.parents))), ()))
        if named in declared - {None, "train"}:
            return named
        return select_split(declared) or named or self._default

    def get_directory_names(self, path: Path) -> tuple[str, ...]:
        """Return the directories between the source and `path`, or none for a path outside the source."""
        parts = path.relative_to(self.root).parts[:-1] if path.is_relative_to(self.root) else ()
        return () if ".." in parts else parts

    def declare(self, split: str, listed: str, base_directory: Path) -> bool:
        """Assign a directory, a media file or a list of files to `split`. Return whether any file was found."""
        if (path := self._locate(listed, base_directory)) is None:
            return False
        if path.is_dir() or path.suffix.lower() in MEDIA_SUFFIXES:
            targets: Iterable[Path] = [path]
        else:
            targets = filter(None, (self._locate(name, path.parent) for name in _read_listed_paths(path)))
        found = False
        for target in targets:
            self._declared.setdefault(target, set()).add(split)
            found = True
        return found

    def declare_from_lists(self, directory: Path) -> set[Path]:
        """Apply lists such as `test.txt` and `train.csv` in `directory`, and return those that were used."""
        return {
            path
            for path in sorted(directory.iterdir())
            if path.suffix.lower() in (".txt", *TABLE_SUFFIXES)
            and (split := parse_split(path.stem, strict=True))
            and self.declare(split, path.name, directory)
        }

    def _locate(self, listed: str, base_directory: Path) -> Path | None:
        """Paths often start with `../` or their author's directories, so the longest existing suffix comes first."""
        listed = listed.replace("\\", "/")
        parts = [part for part in listed.split("/") if part not in ("", ".", "..")]
        suffixes = ["/".join(parts[start:]) for start in range(len(parts))]
        if len(parts) > 1 and parts[-1].lower() == "images":
            suffixes.pop()  # an absent test/images must not match images/
        for suffix in [*suffixes, listed]:
            for directory in dict.fromkeys((base_directory, self.root)):
                with suppress(OSError, ValueError):  # not a valid path
                    path = Path(os.path.normpath(self._path_resolver.resolve(directory, suffix)))
                    if path.exists() and self._source.can_read(path):
                        return path
        return None


def _read_listed_paths(path: Path) -> Iterator[str]:
    """A file that is not a list of paths yields none."""
    with suppress(OSError, SpooflensError):
        if path.suffix.lower() in TABLE_SUFFIXES:
            yield from (row["path"] for _, row in read_rows(path, COLUMNS, ("path",), "a path") if row["path"])
        elif path.is_file():
            yield from (match[1] for match in map(LISTED_PATH.match, read_list_lines(path)) if match)
