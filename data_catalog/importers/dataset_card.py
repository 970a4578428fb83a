"""The YAML front matter of a Hugging Face dataset card, README.md."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.importers.class_labels import read_yaml
from spooflens.data_catalog.importers.entries import ImportSource
from spooflens.data_catalog.importers.list_files import find_lists

MAX_LIST_ITEMS = 100  # YAML aliases let a small file repeat nested lists without bound


class SplitPattern(NamedTuple):
    """One `path` of `configs.data_files`."""

    split: str
    directory: Path
    pattern: str

    def matches(self, path: Path) -> bool:
        """Return whether the glob matches `path`. Only `**` crosses directories."""
        if not path.is_relative_to(self.directory):
            return False
        name = path.relative_to(self.directory).as_posix()
        if "**" not in self.pattern and name.count("/") != self.pattern.count("/"):
            return False
        return fnmatchcase(name, self.pattern.replace("**/", "*"))


def read_dataset_cards(source: ImportSource) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the path and the front matter of each dataset card in or just above `source`."""
    for path in find_lists(source, "README.md", parent_levels=2):
        with path.open("rb") as file:
            has_front_matter = file.read(3) == b"---"
        if has_front_matter:
            yield path, read_yaml(path)


def read_split_patterns(source: ImportSource) -> set[SplitPattern]:
    """Return the globs that the cards assign to splits. A README that cannot be parsed assigns none."""
    patterns: set[SplitPattern] = set()
    with suppress(OSError, SpooflensError):
        for path, card in read_dataset_cards(source):
            patterns.update(
                SplitPattern(files["split"], path.parent, pattern.removeprefix("./"))
                for config in _select_items(card.get("configs"), dict)
                for files in _select_items(config.get("data_files"), dict)
                if isinstance(files.get("split"), str)
                for pattern in _select_items(files.get("path"), str)
            )
    return patterns


def _select_items(value: Any, item_type: type) -> list[Any]:
    items = value[:MAX_LIST_ITEMS] if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, item_type)]
