"""Recursive search for media files."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".heic", ".heif", ".hif", ".avif"}
    | {".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2", ".j2k"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3gpp", ".3g2", ".avi", ".webm", ".mkv", ".wmv", ".asf", ".flv", ".f4v"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".ogv", ".mxf", ".dv", ".y4m", ".mjpeg", ".mjpg"}
)
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES
Paths = Path | str | Iterable[Path | str]


def to_path_list(paths: Paths) -> list[Path]:
    """Convert one path or an iterable of paths to a list."""
    return [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))


@dataclass
class SkippedFiles:
    """What a directory search skipped, apart from hidden files."""

    suffix_counts: Counter[str] = field(default_factory=Counter)
    """The number of files with each unsupported suffix."""
    unreachable: dict[Path, str] = field(default_factory=dict)
    """The error message for each unreadable directory and broken link."""

    @property
    def message(self) -> str:
        """A summary of `suffix_counts`, or an empty string if there are none."""
        counts = ", ".join(
            f"{count:,} {suffix or 'without a suffix'}" for suffix, count in self.suffix_counts.most_common()
        )
        return counts and f"Skipped files without an image or video suffix: {counts}."


def find_files(
    root: Path, suffixes: Container[str] = MEDIA_SUFFIXES, skipped_files: SkippedFiles | None = None
) -> Iterator[Path]:
    """Yield the files under a directory in a deterministic order, excluding hidden ones.

    Args:
        root: The directory. Symbolic links are followed, and each directory is visited once.
        suffixes: The lowercase suffixes to include.
        skipped_files: Collects the other files and the unreachable paths.
    """
    visited, skipped = set(), skipped_files or SkippedFiles()

    def record_error(error: OSError) -> None:
        skipped.unreachable[Path(error.filename)] = f"the directory cannot be read ({error.strerror})"

    for directory, subdirectories, names in os.walk(root, onerror=record_error, followlinks=True):
        if (real_path := os.path.realpath(directory)) in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith(".") and name != "__MACOSX")
        for path in (Path(directory, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in suffixes:
                yield path
            elif os.path.exists(path):  # noqa: PTH110 (Path.exists raises where permission is lacking)
                skipped.suffix_counts[path.suffix.lower()] += 1
            else:
                skipped.unreachable[path] = "it cannot be reached, or is a broken link"
