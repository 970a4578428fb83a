"""Atomic, durable file writes."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync_file(path: Path) -> None:
    """Flush the content of the file `path` to its disk."""
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)  # Windows needs write access for it
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # the file system has no fsync
            raise
    finally:
        os.close(descriptor)


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` to `target`, so that after a power loss `target` has either its old or its new content."""
    sync_file(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is synced and renamed to `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield temporary_path
        replace_file(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
