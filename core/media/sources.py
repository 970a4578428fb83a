"""Uniform access to an image or video given as a path, bytes or a file object."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from spooflens.core.utils.errors import UnreadableFileError
from spooflens.core.utils.limits import MAX_VIDEO_BYTES

MediaSource = Path | str | bytes | bytearray | memoryview | IO[bytes]
"""A `str` is a path. A file object is read from its start, and is left open."""

URL = re.compile(r"([a-z][a-z0-9+.-]+):/+(?:.*@)?([^/?#]*)", re.IGNORECASE)  # `Path` collapses the two slashes
ENCODED_DATA = re.compile(r"data:.*|(b')?[\w+/=\s-]{256,}'?", re.DOTALL | re.ASCII)


def describe_non_path(text: str) -> tuple[str, str] | None:
    """Recognize a URL or base64 data that was given as a path. Neither may be repeated in a result or a log.

    Args:
        text: The supposed path.

    Returns:
        A name without credentials or image data, and an error message. None if `text` is a path.
    """
    if os.path.lexists(text):
        return None
    if ENCODED_DATA.fullmatch(text):
        return "", "a string is read as a path, and this one looks like base64; decode it and give the bytes"
    if url := URL.match(text):
        return (
            f"{url[1]}://{url[2]}",
            "a URL is not opened; download the file, or give the camera's frames to a session",
        )
    return None


@contextmanager
def open_source(source: MediaSource) -> Iterator[IO[bytes]]:
    """Yield `source` as a seekable binary file at position 0.

    Raises:
        UnreadableFileError: The file is missing, unreadable, empty or above `MAX_VIDEO_BYTES`.
    """
    with ExitStack() as stack:
        file = _make_seekable(source, stack)
        if (size := get_file_size(file)) == 0:
            raise UnreadableFileError("the file is empty")
        if size > MAX_VIDEO_BYTES:
            raise UnreadableFileError(f"the file is larger than {MAX_VIDEO_BYTES >> 30} GiB")
        yield file


def get_file_size(file: IO[bytes]) -> int:
    """Return the size in bytes, and rewind the file."""
    file.seek(0, os.SEEK_END)
    size = file.tell()
    file.seek(0)
    return size


def _make_seekable(source: MediaSource, stack: ExitStack) -> IO[bytes]:
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, Path | str):
        try:
            if not Path(source).is_file():
                raise UnreadableFileError("no such file")
            return stack.enter_context(Path(source).open("rb"))
        except OSError as error:
            raise UnreadableFileError(error.strerror) from error
    if hasattr(source, "seekable") and source.seekable():  # some libraries' streams can only read
        return source
    copy = stack.enter_context(TemporaryFile())  # noqa: SIM115
    while copy.tell() <= MAX_VIDEO_BYTES and (chunk := source.read(1 << 20)):
        copy.write(chunk)
    return copy
