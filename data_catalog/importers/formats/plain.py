"""The `plain` format: <root>/[<domain>/]<live|spoof>/[<subject>/[<video>/]]<file>.

Directories named for a split or an attack type may occur at any depth. If no directory name is exactly a label, the
label is inferred from words in the directory names, and then from words in the file name.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from spooflens.core.utils.errors import Parameter, UsageError
from spooflens.core.utils.file_search import MEDIA_SUFFIXES, VIDEO_SUFFIXES, find_files
from spooflens.core.utils.labels import LIVE, SPOOF, Label
from spooflens.data_catalog.importers.entries import (
    DatasetFormat,
    EntryIterator,
    ImportEntry,
    ImportSource,
    SkippedEntry,
)
from spooflens.data_catalog.importers.label_vocabulary import (
    get_label_hint,
    infer_attack_type,
    lookup_attack,
    lookup_label,
    parse_name,
)
from spooflens.data_catalog.importers.splits import TABLE_SUFFIXES, SplitResolver, parse_split

SUBJECT_DIRECTORY = re.compile(r"(subject|person|client|user|id|s|p)?[ _-]?\d+", re.IGNORECASE)
SUBJECT_IN_NAME = re.compile(r"(?<![a-z])(?:subject|person|client|user|id)[ _-]?\d+(?![a-z\d])", re.IGNORECASE)
OTHER_SENSORS = {"depth", "ir", "infrared", "thermal"}
COLOR_NAMES = {"color", "colour", "rgb"}
BINARY_LABEL_PAIRS = ({"0", "1"}, {"true", "false"}, {"positive", "negative"}, {"pos", "neg"}, {"yes", "no"})
SYSTEM_FILES = {"thumbs.db", "desktop.ini"}


class _AnySuffix:
    def __contains__(self, suffix: object) -> bool:
        return True


ANY_SUFFIX = _AnySuffix()


def has_labels(root: Path, files: list[Path]) -> bool:
    """Return whether any of `files` is in a directory below `root` whose name is a label."""
    return any(lookup_label(directory) for path in files for directory in path.relative_to(root).parts[:-1])


def parse_subject(stem: str) -> str | None:
    """Return the subject ID in a file's stem, such as `id43` in YOUTUBE_id43_s0."""
    return match[0].lower() if (match := SUBJECT_IN_NAME.search(stem)) else None


def _iter_entries(source: ImportSource) -> EntryIterator:
    if source.live_label is not None and source.live_label.lower() not in set().union(*BINARY_LABEL_PAIRS):
        pairs = ", ".join(" and ".join(sorted(pair)) for pair in BINARY_LABEL_PAIRS)
        raise UsageError(
            "for a directory, the live label",
            Parameter("live_label"),
            f" must be one of a pair of directory names: {pairs}",
        )
    splits = SplitResolver(source)
    split_lists = splits.declare_from_lists(root := _skip_wrapper_directories(source.path))
    parser = _DirectoryParser(root, source.live_label, splits)
    for path in find_files(parser.root, ANY_SUFFIX):
        if path.suffix.lower() in MEDIA_SUFFIXES:
            yield parser.create_entry(path)
        elif path in split_lists:
            continue
        elif path.suffix.lower() in TABLE_SUFFIXES:
            yield SkippedEntry(path, "it was not read as the directory's list; to use it, import the list itself")
        elif path.name.lower() not in SYSTEM_FILES:
            yield SkippedEntry(path, "not a type of image or video that can be imported")


def _skip_wrapper_directories(root: Path) -> Path:
    """Descend through top-level directories that enclose every file, as archives often have, and carry no metadata."""
    while True:
        children = (path for path in root.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX")))
        child, second_child = next(children, None), next(children, None)
        if (
            child is None
            or second_child
            or child.is_symlink()
            or _is_keyword(child.name)
            or SUBJECT_DIRECTORY.fullmatch(child.name)
        ):
            return root
        if (first := next(find_files(root), None)) is None or first.parent == root:
            return root
        root = child


class _DirectoryParser:
    """Infers each file's metadata from its path below `root`."""

    def __init__(self, root: Path, live_label: str | None, splits: SplitResolver) -> None:
        self._splits = splits
        self.root, self._live_label = root, live_label and live_label.lower()
        self._list_subdirectories, self._get_sibling_labels = (
            cache(_list_subdirectories),
            cache(self._collect_sibling_labels),
        )
        self._has_split_directories = cache(_has_split_directories)

    def create_entry(self, path: Path) -> ImportEntry | SkippedEntry:
        relative = path.relative_to(self.root)
        directories = relative.parts[:-1]
        if self._is_other_sensor(directories):
            return SkippedEntry(path, "it is another sensor's copy of a color image")
        labels = self._find_labels(directories)
        if len(set(labels.values())) > 1:
            return SkippedEntry(path, "its directory names contain both live and spoof")
        attacks = _find_attacks(directories, labels)
        label = next(iter(labels.values()), SPOOF if attacks else None)
        attack = attacks[max(attacks)] if attacks else None
        pivot = min(labels or attacks, default=-1)
        used_indices = labels.keys() | attacks.keys()
        others = {
            index: name for index, name in enumerate(directories) if index not in used_indices and not _is_keyword(name)
        }
        subject_indices = [index for index in others if 0 <= pivot < index]
        split, split_index = self._resolve_split(path, directories, subject_indices)
        others.pop(split_index, None)
        outer_names = [name for index, name in others.items() if index < pivot]
        inner_names = [name for index, name in others.items() if index > pivot]
        if outer_names and SUBJECT_DIRECTORY.fullmatch(outer_names[-1]):
            inner_names.insert(0, outer_names.pop())
        video_id = relative.parent.as_posix() if len(inner_names) > 1 and label else None
        subjects = [name for name in inner_names if not _is_filler(name)]
        if label is None:
            label, attack = self._infer_file_label(path.stem), parse_name(path.stem).attack
        return ImportEntry(
            path,
            label,
            attack=attack if label == SPOOF else None,
            subject=subjects[0] if subjects else parse_subject(path.stem),
            split=split,
            video=relative.as_posix() if path.suffix.lower() in VIDEO_SUFFIXES else video_id,
            domain="/".join(outer_names) or None,
        )

    def _resolve_split(
        self, path: Path, directories: Sequence[str], subject_indices: Sequence[int]
    ) -> tuple[str | None, int]:
        """Return the split, and the one of `subject_indices` that names it, or -1.

        In a subject's position, a name such as Val_Kilmer is a split only if nothing else gives one and its siblings
        name other splits.
        """
        names = [name for index, name in enumerate(directories) if index not in subject_indices]
        if split := self._splits.resolve(path, [*self.root.relative_to(self._splits.root).parts, *names]):
            return split, -1
        for index in subject_indices:
            split = parse_split(directories[index])
            if split and self._has_split_directories(self.root.joinpath(*directories[:index])):
                return split, index
        return None, -1

    def _find_labels(self, directories: Sequence[str]) -> dict[int, Label]:
        if named := {index: label for index, directory in enumerate(directories) if (label := lookup_label(directory))}:
            return named
        pair = next((pair for pair in BINARY_LABEL_PAIRS if self._live_label in pair), set())
        for index, directory in enumerate(directories):
            if directory.lower() in pair:
                return {index: LIVE if directory.lower() == self._live_label else SPOOF}
        for index, directory in reversed(list(enumerate(directories))):
            if not lookup_attack(directory) and (
                label := _infer_label(directory, self._get_sibling_labels(tuple(directories[:index])))
            ):
                return {index: label}
        return {}

    def _collect_sibling_labels(self, directories: tuple[str, ...]) -> set[Label]:
        return set(filter(None, map(_get_implied_label, self._list_subdirectories(self.root.joinpath(*directories)))))

    def _infer_file_label(self, stem: str) -> Label | None:
        parsed = parse_name(stem)
        if not (parsed.label or (parsed.is_unambiguous and parsed.attack) or get_label_hint(stem)):
            return None  # "Screen Shot" in a file name does not denote an attack
        return _infer_label(stem, self._file_name_labels)

    @cached_property
    def _file_name_labels(self) -> set[Label]:
        labels: set[Label] = set()
        for path in find_files(self.root):
            labels.update(filter(None, [_get_implied_label(path.stem)]))
            if len(labels) == 2:
                break
        return labels

    def _is_other_sensor(self, directories: Sequence[str]) -> bool:
        return any(
            not COLOR_NAMES.isdisjoint(
                map(str.lower, self._list_subdirectories(self.root.joinpath(*directories[:index])))
            )
            for index, directory in enumerate(directories)
            if directory.lower() in OTHER_SENSORS
        )


def _infer_label(name: str, sibling_labels: set[Label]) -> Label | None:
    """Infer a label from `name`. Among unknown words, as in real_madrid, a sibling must have the opposite label."""
    parsed = parse_name(name)
    if parsed.is_unambiguous and parsed.label:
        return parsed.label
    label = _get_implied_label(name) or get_label_hint(name)
    return label if sibling_labels - {label} else None


def _get_implied_label(name: str) -> Label | None:
    parsed = parse_name(name)
    return parsed.label or (SPOOF if parsed.attack else None)


def _find_attacks(directories: Sequence[str], labels: dict[int, Label]) -> dict[int, str]:
    """Return attack types by directory index. From the spoof directory down, mentioning an instrument suffices."""
    start = min((index for index, label in labels.items() if label == SPOOF), default=len(directories))
    attacks = {index: lookup_attack(directory) for index, directory in enumerate(directories)}
    for index in range(start, len(directories)):
        if not any(attacks[outer_index] for outer_index in range(start, index + 1)):
            named = parse_name(directories[index]).attack if index == start else None
            attacks[index] = named or infer_attack_type(directories[index])
    return {index: attack for index, attack in attacks.items() if attack}


def _list_subdirectories(directory: Path) -> list[str]:
    with suppress(OSError):
        return [path.name for path in directory.iterdir() if path.is_dir()]
    return []


def _has_split_directories(directory: Path) -> bool:
    return len(set(filter(None, map(parse_split, _list_subdirectories(directory))))) > 1


def _is_keyword(directory: str) -> bool:
    parsed = parse_name(directory)
    return bool(lookup_attack(directory) or (parsed.is_unambiguous and (parsed.label or parsed.split)))


def _is_filler(directory: str) -> bool:
    """Return whether the name is generic, such as `images`, and so not a subject ID. `face_01` may be one."""
    return directory.lower() in COLOR_NAMES or (
        parse_name(directory).is_unambiguous and not any(map(str.isdigit, directory))
    )


PLAIN = DatasetFormat("plain", "plain folders", lambda source, _: source.path.is_dir(), _iter_entries)
