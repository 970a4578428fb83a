"""Validation of output paths, so that a typo neither overwrites another kind of file nor mislabels a new one."""

from pathlib import Path

from spooflens.core.utils.errors import UsageError
from spooflens.core.utils.file_search import MEDIA_SUFFIXES

FILE_SUFFIXES = MEDIA_SUFFIXES | {".csv", ".html", ".json", ".md", ".pdf", ".svg", ".tex", ".txt", ".xlsx", ".zip"}


def validate_output_file(path: Path, *suffixes: str) -> Path:
    """Return `path` if it ends in one of `suffixes`, and raise `UsageError` otherwise."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"the output file's name must end in {' or '.join(suffixes)}, not {path.name!r}")
    return path


def validate_output_directory(path: Path) -> Path:
    """Return `path`, or raise `UsageError` if it is a file or has a file's suffix."""
    if not path.is_dir() and (path.exists() or path.suffix.lower() in FILE_SUFFIXES):
        raise UsageError(f"several files are written, so the output must be a directory, not the file {path.name!r}")
    return path
