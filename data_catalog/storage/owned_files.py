"""Deleting only the files that spooflens wrote, from directories to which users may have added their own.

Generated files are recognized by their names. Originals have arbitrary names, so a manifest lists them.
"""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from spooflens.core.utils.atomic_io import atomic_write, sync_file
from spooflens.core.utils.errors import SpooflensError

# Each pattern matches a POSIX path relative to the directory. A path that ends with a slash is a subdirectory.
_DIGEST = "[0-9a-f]{32}"
TEMPORARY_NAME = rf"\.{_DIGEST}\.partial[^/]*"
_ANY_DEPTH = rf"(.*/)?({TEMPORARY_NAME}|{_DIGEST}-[\w.-]+\.(png|safetensors)|(part|layout)-{_DIGEST}\.np[yz])"
DATASET_FILES = re.compile(rf"{_ANY_DEPTH}|mounts|crops/|features/([^/]+/)?")
DERIVED_FILES = re.compile(
    rf"{_ANY_DEPTH}|([0-9a-f]{{12}}/)*(cache/(audit-measures\.npy|features-[^/]+/|protocols/([0-9a-f]{{16}}\.json)?)?)?"
)
RUN_FILES = re.compile(rf"{_ANY_DEPTH}|checkpoint\.pt|model-\d+-\d+\.safetensors|crops/(\d+\.png)?|maps/(\d+\.npy)?")
DEMO_FILES = re.compile(r"list\.csv|[^/]+/[^/]+-\d{3}-(live|print|screen)\.jpg")
_CAPTURE_FILES = re.compile(rf"{TEMPORARY_NAME}|kept-captures\.csv|[0-9a-f]{{16}}\.\w+")

ARCHIVE_STAMP = ".archive"
MAX_EXTRACTION_SECONDS = 24 * 3600


def remove_owned_files(directory: Path, is_owned: Callable[[str], object]) -> None:
    """Delete the matching files below `directory`, then the directories that this leaves empty.

    Args:
        directory: It need not exist. Symbolic links below it are neither followed nor deleted.
        is_owned: Takes a relative POSIX path, with a trailing slash for a subdirectory.
    """
    emptied = {directory}
    for path in _list_entries(directory):
        name = path.relative_to(directory).as_posix()
        if not path.is_dir():
            if is_owned(name):
                path.unlink(missing_ok=True)
                emptied.add(path.parent)
        elif path in emptied or is_owned(f"{name}/"):
            remove_empty_directory(path)
            emptied.add(path.parent)
    remove_empty_directory(directory)


def remove_empty_directory(directory: Path) -> None:
    """Delete `directory` if it exists and is empty."""
    with suppress(OSError):
        directory.rmdir()


def record_originals(directory: Path, names: Iterable[str], cataloged: Iterable[Path] = ()) -> None:
    """Add to the manifest of a dataset's originals. Call it before writing them.

    Args:
        directory: The directory of the originals.
        names: Relative POSIX paths, as `list_names` gives them.
        cataloged: The dataset's sample files, relative to `directory`. They count if there is no manifest yet.
    """
    _write_manifest(directory, read_manifest(directory, cataloged).union(names))


def prune_manifest(directory: Path) -> None:
    """Drop the deleted originals from the manifest of `directory`, since their paths may name people."""
    if _get_manifest_path(directory).exists():
        _write_manifest(directory, read_manifest(directory).intersection(list_names(directory)))


def _write_manifest(directory: Path, names: set[str]) -> None:
    with atomic_write(_get_manifest_path(directory)) as temporary_path:
        temporary_path.write_bytes(b"\0".join(map(os.fsencode, sorted(names))))


def read_manifest(directory: Path, cataloged: Iterable[Path] = ()) -> set[str]:
    """Return the names of the originals that spooflens wrote. The arguments are those of `record_originals`."""
    if (manifest := _get_manifest_path(directory)).exists():
        return set(map(os.fsdecode, manifest.read_bytes().split(b"\0")))
    # Older workspaces have no manifest. Extraction gives each file the current time, and writes the stamp last.
    names = {path.as_posix() for path in cataloged}
    if (stamp := directory / ARCHIVE_STAMP).exists():
        end = stamp.stat().st_mtime
        names.update(
            name
            for name in list_names(directory)
            if end - MAX_EXTRACTION_SECONDS <= (directory / name).stat().st_mtime <= end
        )
    return names


def remove_originals(directory: Path, cataloged: Iterable[Path] = ()) -> None:
    """Delete the originals that spooflens wrote, and their manifest. The arguments are those of `record_originals`."""
    recorded = read_manifest(directory, cataloged)
    remove_owned_files(directory, lambda name: name in recorded or _CAPTURE_FILES.fullmatch(name))
    _get_manifest_path(directory).unlink(missing_ok=True)


def replace_originals(directory: Path, extracted: Path) -> None:
    """Replace the originals in `directory` by the contents of `extracted`, an archive's files with its stamp.

    Raises:
        SpooflensError: A file that the user added to `directory` has the name of an extracted one.
    """
    names = list_names(extracted)
    files = sorted((name for name in names if not name.endswith("/")), key=lambda name: name == ARCHIVE_STAMP)
    for name in files:
        sync_file(extracted / name)
    remove_originals(directory)
    if conflict := next((name for name in files if os.path.lexists(directory / name)), None):
        raise SpooflensError(f"extracting the archive would overwrite {directory / conflict}; move that file away")
    record_originals(directory, names)
    for name in files:  # the stamp is last, so an interrupted move is repeated
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (extracted / name).replace(directory / name)


def list_names(directory: Path) -> list[str]:
    """Return the relative POSIX paths below `directory`, with a trailing slash on each subdirectory."""
    return [path.relative_to(directory).as_posix() + "/" * path.is_dir() for path in _list_entries(directory)]


def _list_entries(directory: Path) -> list[Path]:
    """Return the files and subdirectories below `directory`, children first, without symbolic links."""
    levels = os.walk(directory, topdown=False)
    paths = (Path(parent, name) for parent, subdirectories, files in levels for name in files + subdirectories)
    return [path for path in paths if not path.is_symlink()]


def _get_manifest_path(directory: Path) -> Path:
    return directory.with_name(f".{directory.name}.manifest")
