"""Extract a zip archive, with limits on its size and protection against path traversal."""

import lzma
import os
import re
import shutil
import struct
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.file_search import MEDIA_SUFFIXES
from spooflens.core.utils.hashing import compute_content_hash
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.datasets.deletion import remove_temporary_directory
from spooflens.data_catalog.importers.limits import MAX_EXPANSION
from spooflens.data_catalog.importers.zip_members import SUPPORTED_METHODS, iter_chunks
from spooflens.data_catalog.storage.owned_files import ARCHIVE_STAMP, replace_originals

MAX_UNPACKED_BYTES = 200 << 30
MAX_MEMBERS = 2_000_000
EXPANSION_EXEMPT_BYTES = 256 << 20
DAMAGED_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    ValueError,
    NotImplementedError,
)


def ensure_unpacked(archive: Path, directory: Path, progress: ProgressCallback = null_progress) -> None:
    """Atomically replace `directory` with the contents of `archive`.

    Does nothing if `directory` already holds this archive, or if `archive` no longer exists, as after an upload.
    """
    if not archive.exists():
        return
    hash_file, digest = directory / ARCHIVE_STAMP, compute_content_hash(archive)
    if hash_file.exists() and hash_file.read_bytes() == digest.encode():
        return
    temporary_directory = directory.with_name(".unpacking")
    remove_temporary_directory(temporary_directory)
    temporary_directory.mkdir(parents=True)
    try:
        unpack_archive(archive, temporary_directory, progress)
        (temporary_directory / hash_file.name).write_bytes(digest.encode())
        replace_originals(directory, temporary_directory)
    finally:
        remove_temporary_directory(temporary_directory)


def unpack_archive(
    archive: Path, directory: Path, progress: ProgressCallback = null_progress, skip_media_content: bool = False
) -> None:
    """Extract `archive` into `directory`. Symbolic links become regular files.

    Args:
        archive: The zip file.
        directory: An existing directory.
        progress: Called with the stage, the member index and the member count.
        skip_media_content: Create images and videos as empty files, which suffices for a preview.

    Raises:
        SpooflensError: The archive is corrupt or encrypted, exceeds a limit, or has a path outside `directory`.
    """
    try:
        with zipfile.ZipFile(archive) as zip_file:
            members = zip_file.infolist()
            extracted = {
                m for m in members if not (skip_media_content and Path(m.filename).suffix.lower() in MEDIA_SUFFIXES)
            }
            _validate_archive(
                archive, members, shutil.disk_usage(directory).free - sum(member.file_size for member in extracted)
            )
            for index, member in enumerate(members):
                progress("Unpacking", index, len(members))
                name = _normalize_name(member.filename)
                if name.endswith("/"):
                    (directory / name).mkdir(parents=True, exist_ok=True)
                    continue
                (directory / name).parent.mkdir(parents=True, exist_ok=True)
                with (directory / name).open("wb") as file:
                    for chunk in iter_chunks(zip_file, member) if member in extracted else ():
                        file.write(chunk)
                        progress("Unpacking", index, len(members))
    except DAMAGED_ARCHIVE_ERRORS as error:
        raise SpooflensError(f"{archive.name} is not a zip archive that can be read, or it is truncated") from error
    except OSError as error:
        raise SpooflensError(f"{archive.name} could not be unpacked: {error.strerror or error}") from error


def _normalize_name(name: str) -> str:
    name = name.replace("\\", "/")  # some Windows programs write backslashes
    return re.sub(r'[:<>|"?*]', "_", name) if os.name == "nt" else name


def _validate_archive(archive: Path, members: list[zipfile.ZipInfo], free_bytes_after: int) -> None:
    size = sum(member.file_size for member in members)  # iter_chunks never yields more than a member declares
    paths = (PureWindowsPath(member.filename) for member in members)
    if any(path.anchor or ".." in path.parts for path in paths):
        problem = "has paths outside the extraction directory"
    elif any(member.flag_bits & 1 for member in members):
        problem = "needs a password"
    elif any(member.compress_type not in SUPPORTED_METHODS for member in members):
        problem = "uses a compression method other than Deflate, bzip2 and LZMA"
    elif size > MAX_UNPACKED_BYTES or len(members) > MAX_MEMBERS:
        problem = f"holds more than {MAX_UNPACKED_BYTES >> 30} GiB or {MAX_MEMBERS:,} files"
    elif size > max(EXPANSION_EXEMPT_BYTES, MAX_EXPANSION * archive.stat().st_size):
        problem = f"would expand to more than {MAX_EXPANSION} times its size"
    elif free_bytes_after < 0:
        problem = "needs more than the free space on the workspace's disk"
    else:
        return
    raise SpooflensError(f"{archive.name} {problem}; if you trust it, unpack it yourself and import the directory")
