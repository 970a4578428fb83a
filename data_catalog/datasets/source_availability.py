"""Distinguishing a file that was deleted from an import's source from one that is only unreachable."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from spooflens.core.utils.atomic_io import atomic_write
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace


class SourceAvailability:
    """Tracks a dataset's mount points, since an unplugged disk leaves an empty or missing directory."""

    def __init__(self, workspace: Workspace, dataset: Dataset) -> None:
        self._source = Path(dataset.source)
        self._mounts_path = record = workspace.get_dataset_directory(dataset.id) / "mounts"
        self._mounts = set(map(Path, record.read_text("utf-8").split("\0"))) if record.exists() else set()
        self._is_blocked_cached = cache(self._is_blocked)

    def record_mounts(self, directories: Iterable[Path]) -> None:
        """Store the mount points among `directories` and their ancestors."""
        ancestors = {parent for directory in directories for parent in (directory, *directory.parents)}
        if new_mounts := {directory for directory in ancestors - self._mounts if os.path.ismount(directory)}:
            self._mounts |= new_mounts
            with atomic_write(self._mounts_path) as temporary_path:
                temporary_path.write_text("\0".join(map(str, self._mounts)), "utf-8")

    def is_unreachable(self, file: Path) -> bool:
        """Return whether an unmounted disk, a broken link or a permission hides `file`."""
        return any(map(self._is_blocked_cached, file.parents)) or self._is_blocked(file)

    def _is_blocked(self, path: Path) -> bool:
        is_link_or_mount = path in self._mounts
        try:
            is_link_or_mount |= path.is_symlink()
            path.stat()
            if path.is_file():
                path.open("rb").close()
            elif path.is_dir() and (is_link_or_mount or path.is_relative_to(self._source)):
                with os.scandir(path) as entries:
                    return is_link_or_mount and not any(entries)
        except (FileNotFoundError, NotADirectoryError):
            return is_link_or_mount
        except OSError:
            return True
        return False
