"""The lifetime of uploaded files. Gradio stores them by content hash, so sessions can share one path."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from pathlib import Path

UPLOAD_TTL_SECONDS = 3600
GRACE_SECONDS = 60  # another session may be uploading the same file


class UploadStore:
    """Tracks the references to uploaded files. An unreferenced file is backdated, so that it expires soon."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._in_use: list[tuple[Callable[[], bool], set[Path]]] = []
        self._held: dict[Hashable, set[Path]] = {}
        self._lock = threading.Lock()

    def hold(self, holder: Hashable, files: Iterable[Path | str] = ()) -> None:
        """Replace the files that `holder` references with `files`, and release the previous ones."""
        with self._lock:
            previous_files = self._held.pop(holder, set())
            if new_files := set(map(Path, files)):
                self._held[holder] = new_files
        self.release(previous_files)

    def release(self, files: Iterable[Path | str]) -> None:
        """Make those of `files` that no holder references expire in `GRACE_SECONDS`."""
        almost_expired = time.time() - UPLOAD_TTL_SECONDS + GRACE_SECONDS
        with self._lock:
            unheld = set(map(Path, files)).difference(*self._held.values())
        for file in unheld:
            with suppress(OSError):  # already deleted
                for path in (file, file.parent):
                    os.utime(path, (almost_expired, almost_expired))

    def keep_while(self, is_needed: Callable[[], bool], files: Iterable[Path | str]) -> None:
        """Exempt `files` from deletion while `is_needed()` is true, regardless of their age and holders."""
        with self._lock:
            self._in_use.append((is_needed, set(map(Path, files))))

    def delete_expired(self, before: float) -> None:
        """Delete the files and empty directories that were last modified before the Unix time `before`.

        Gradio's cleanup misses interrupted uploads, and leaves directories that are named by the hashes of users'
        files.
        """
        with self._lock:
            self._in_use = [(is_needed, files) for is_needed, files in self._in_use if is_needed()]
            retained = {file for _, files in self._in_use for file in files}
        with suppress(OSError):  # Gradio deleted a file concurrently; the next cleanup retries
            expired = {path for path in self.directory.rglob("*") if path.stat().st_mtime < before}
            for path in sorted(expired - retained, reverse=True):
                with suppress(OSError):  # the directory is not empty
                    path.rmdir() if path.is_dir() else path.unlink()
