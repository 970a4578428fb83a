"""The types that dataset formats share: a source, its entries, and the `DatasetFormat` extension point."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from spooflens.core.media.boxes import Box
from spooflens.core.utils.labels import Label

StorageKind = Literal["media", "3dmad", "wmca", "npy"]
"""How a file stores its pixels. `npy` denotes any file with one image in each row, including Parquet."""
ProtocolRole = Literal["source", "target", "both"]


@dataclass(frozen=True)
class ImportEntry:
    """The metadata of one image, video or array row, known before any pixel is read."""

    path: Path
    label: Label | None = None
    attack: str | None = None
    subject: str | None = None
    split: str | None = None
    video: str | None = None
    """An ID shared by all frames of one recording."""
    domain: str | None = None
    box: Box | None = None
    """The annotated face box, if the dataset provides one."""
    box_grid: int | None = None
    """If set, `box` is in units of 1/`box_grid` of the image's width and height, instead of pixels."""
    cropped: bool = False
    """The image is already a face crop, so detection is skipped."""
    role: ProtocolRole | None = None
    """Set if the dataset has separate lists for use as a protocol's source and as its target."""
    storage: StorageKind = "media"
    row: int | None = None
    """The row index in an .npy or Parquet file."""
    rotations: tuple[int, ...] = (0,)
    """Counterclockwise rotations in degrees, tried in order until a face is detected."""


def infer_storage(path: Path, row: int | None, cropped: bool) -> StorageKind:
    """Infer the storage kind of a file whose dataset format is unknown."""
    if path.suffix.lower() in (".hdf5", ".h5"):
        return "wmca" if cropped else "3dmad"
    return "media" if row is None else "npy"


@dataclass(frozen=True)
class SkippedEntry:
    """A file that is not imported, and the reason."""

    path: Path
    reason: str


EntryIterator = Iterator[ImportEntry | SkippedEntry]
EntryFields = dict[str, Any]
"""Keyword arguments of `ImportEntry`."""


@dataclass(frozen=True)
class ImportSource:
    """The directory or list file to import, with the options that affect how it is parsed."""

    path: Path
    live_label: str | None = None
    """Which of two ambiguous labels, such as 0 and 1, means live."""
    within: Sequence[Path] | None = None
    """The only directories that may be read, or None for no restriction."""

    def can_read(self, path: Path) -> bool:
        """Return whether `path` resolves inside `within`. Unlike Path.resolve, realpath tolerates symlink loops."""
        return self.within is None or any(map(Path(os.path.realpath(path)).is_relative_to, self.within))


@dataclass(frozen=True)
class DatasetFormat:
    """An importer for one way of organizing a dataset. Register it in `formats/registry.py`."""

    name: str
    """The value of the `layout` option that selects this format."""
    title: str
    can_import: Callable[[ImportSource, list[Path]], bool]
    """Return whether a source has this format, given the source and the first media files below it."""
    iter_entries: Callable[[ImportSource], EntryIterator]
    """Yield a source's entries in a deterministic order, in which the frames of a recording are consecutive."""
