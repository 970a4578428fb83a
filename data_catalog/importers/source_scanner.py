"""Enumerate, filter and validate the entries of an import source."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from spooflens.core.media.boxes import DEFAULT_MARGIN
from spooflens.core.media.video.frame_sampling import select_evenly
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.core.utils.file_search import IMAGE_SUFFIXES, find_files
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.importers.entries import EntryIterator, ImportEntry, ImportSource, SkippedEntry
from spooflens.data_catalog.importers.formats.csv_list import LIST_SUFFIXES
from spooflens.data_catalog.importers.formats.plain import ANY_SUFFIX
from spooflens.data_catalog.importers.formats.registry import detect_format, get_format

MAX_FRAMES = 1000
MARGIN_RANGE = (0.5, 10)
MAX_EXAMPLES = 5
SINGLE_FILE_SUFFIXES = {"csv": LIST_SUFFIXES, "parquet": (".parquet",)}
FACETS = ("attack", "domain", "subject")


@dataclass(frozen=True)
class ImportOptions:
    """The user's options for an import. They are stored with the dataset as JSON."""

    layout: str | None = None
    """The name of the dataset format. If None, it is detected."""
    frames: int | None = None
    """Frames to sample from each video. If set, image sequences are also subsampled."""
    margin: float = DEFAULT_MARGIN
    """The side of a crop, as a multiple of the face size."""
    live_label: str | None = None
    """Which ambiguous label, such as 0 or 1, means live."""
    cropped: bool = False
    """The images are already face crops, so detection is skipped."""
    domain: str | None = None
    """If set, only this domain is imported."""

    def __post_init__(self) -> None:
        if self.layout:
            get_format(self.layout)
        if self.frames is not None and not 1 <= self.frames <= MAX_FRAMES:
            raise UsageError(f"frames per video must be from 1 to {MAX_FRAMES}, not {self.frames}")
        if not MARGIN_RANGE[0] <= self.margin <= MARGIN_RANGE[1]:
            raise UsageError(
                f"the margin must be from {MARGIN_RANGE[0]} to {MARGIN_RANGE[1]} face sizes, not {self.margin}"
            )


@dataclass
class ScanSummary:
    """Counts derived from a source's file names and lists, before any pixel is read."""

    total: int = 0
    """The number of entries, including skipped ones."""
    counts: Counter[tuple[str | None, str | None]] = field(default_factory=Counter)
    """Image and video counts by `(label, split)`."""
    video_count: int = 0
    """How many of those files contain multiple frames."""
    facets: dict[str, Counter[str]] = field(default_factory=lambda: {facet: Counter() for facet in FACETS})
    unlabeled_examples: list[Path] = field(default_factory=list)
    """The first MAX_EXAMPLES unlabeled files."""
    skipped: dict[str, tuple[Path, int]] = field(default_factory=dict)
    """For each reason, the first skipped file and the count."""
    ignored_by_suffix: Counter[str] = field(default_factory=Counter)
    """Counts of the directory's files that produce no sample, by suffix."""

    def add(self, entry: ImportEntry | SkippedEntry) -> None:
        """Count `entry`. A skipped entry is counted under its reason, which keeps the first path as an example."""
        self.total += 1
        if isinstance(entry, SkippedEntry):
            first, count = self.skipped.get(entry.reason, (entry.path, 0))
            self.skipped[entry.reason] = first, count + 1
            return
        self.counts[entry.label, entry.split] += 1
        self.video_count += entry.row is None and entry.path.suffix.lower() not in IMAGE_SUFFIXES
        for facet, values in self.facets.items():
            values.update(filter(None, [getattr(entry, facet)]))
        if entry.label is None and len(self.unlabeled_examples) < MAX_EXAMPLES:
            self.unlabeled_examples.append(entry.path)


def _get_natural_sort_key(entry: ImportEntry | SkippedEntry) -> str:
    """Return a key that sorts 9.jpg before 10.jpg."""
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), entry.path.name)


class SourceScanner:
    """An iterable of a source's entries. Each iteration rereads the source, so no file list is held in memory.

    Args:
        path: The source directory or list file.
        options: The import options.
        within: If given, files outside these directories are skipped.
        excluded_directory: A directory to omit if the source contains it, such as the workspace.
    """

    def __init__(
        self, path: Path, options: ImportOptions, within: Sequence[Path] | None, excluded_directory: Path
    ) -> None:
        if not path.exists():
            raise SpooflensError(f"there is no directory or file {path}")
        self._source, self._options = ImportSource(path, options.live_label, within), options
        self.format = get_format(options.layout) if options.layout else detect_format(self._source)
        if not path.is_dir() and path.suffix.lower() not in SINGLE_FILE_SUFFIXES.get(self.format.name, ()):
            raise SpooflensError(f"{path.name} is not a supported source; give a directory, a .zip or a .csv list")
        self._excluded_directory = excluded_directory if path in excluded_directory.parents else None

    def scan(self, progress: ProgressCallback) -> ScanSummary:
        """Iterate over the source once and summarize it, so that an invalid list is rejected before any work starts."""
        summary, imported_by_suffix, last_path = ScanSummary(), Counter[str](), None
        for entry in self:
            progress("Listing the files", 0, 0)
            if isinstance(entry, ImportEntry) and entry.path != last_path:  # an array's rows are consecutive
                if os.path.isfile(entry.path):  # noqa: PTH113 (Path.is_file raises where permission is lacking)
                    imported_by_suffix[entry.path.suffix.lower()] += 1
                    last_path = entry.path
                else:
                    entry = SkippedEntry(entry.path, "no such file")
            summary.add(entry)
        if not imported_by_suffix:
            raise SpooflensError(self._explain_empty_source())
        for path in find_files(self._source.path, ANY_SUFFIX):
            progress("Listing the files", 0, 0)
            if not (self._excluded_directory and path.is_relative_to(self._excluded_directory)):
                summary.ignored_by_suffix[path.suffix.lower()] += 1
        summary.ignored_by_suffix -= imported_by_suffix
        return summary

    def __iter__(self) -> EntryIterator:
        entries = map(self._validate_entry, filter(self._should_include, self.format.iter_entries(self._source)))
        for video, group in groupby(entries, key=lambda entry: getattr(entry, "video", None)):
            if video and (self._options.frames or self.format.name != "csv"):  # a CSV list defines its own order
                frames = sorted(group, key=_get_natural_sort_key)
                yield from (frames[index] for index in select_evenly(len(frames), self._options.frames or len(frames)))
            else:
                yield from group

    def _should_include(self, entry: ImportEntry | SkippedEntry) -> bool:
        if self._excluded_directory and entry.path.is_relative_to(self._excluded_directory):
            return False
        domain = self._options.domain
        return not domain or (isinstance(entry, ImportEntry) and (entry.domain or "").casefold() == domain.casefold())

    def _validate_entry(self, entry: ImportEntry | SkippedEntry) -> ImportEntry | SkippedEntry:
        if (storable := str(entry.path).encode(errors="replace").decode()) != str(entry.path):
            return SkippedEntry(Path(storable), "its name is not valid Unicode; rename it")
        if not self._source.can_read(entry.path):
            return SkippedEntry(entry.path, "it is outside the directories that this import may read")
        if isinstance(entry, SkippedEntry):
            return entry
        if self._options.cropped:
            return replace(entry, cropped=True)
        if entry.box and not entry.cropped and min(entry.box.width, entry.box.height) < 1:
            return SkippedEntry(entry.path, "its box is empty: the width or height is under one pixel")
        return entry

    def _explain_empty_source(self) -> str:
        if self._options.domain:
            domains = {getattr(entry, "domain", None) or "" for entry in self.format.iter_entries(self._source)} - {""}
            return f"the source has no domain {self._options.domain!r}; it has: {', '.join(sorted(domains)) or 'none'}"
        first = next((f"; {entry.path}: {getattr(entry, 'reason', 'no such file')}" for entry in self), "")
        return f"read as {self.format.title}, the source has no images or videos{first}"
