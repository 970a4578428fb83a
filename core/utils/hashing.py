"""Content hashes of files."""

import hashlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from spooflens.core.utils.atomic_io import atomic_write

SAMPLE_BYTES = 64
SAMPLE_STRIDE = 1 << 20


def compute_content_hash(path: Path) -> str:
    """Return the first 32 hexadecimal digits of the file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def matches_content_hash(path: Path | str, expected_hash: str) -> bool:
    """Return whether the file has `expected_hash`. False if it is missing or unreadable."""
    try:
        return compute_content_hash(Path(path)) == expected_hash
    except OSError:
        return False


def compute_cached_sha256(path: Path) -> str:
    """Return the file's SHA-256, which is cached in the user's cache directory until the file changes."""
    cache_path = user_cache_path("spooflens") / "hashes" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:32]
    fingerprint = _compute_fingerprint(path)
    with suppress(OSError, ValueError):
        cached_fingerprint, digest = cache_path.read_text().split()
        if cached_fingerprint == fingerprint:
            return digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(OSError), atomic_write(cache_path) as temporary_path:  # the cache may be read-only
        temporary_path.write_text(f"{fingerprint} {digest}")
    return digest


def get_file_signature(path: Path) -> tuple[int, int, int, int]:
    """Return the file's size, inode, mtime and ctime. Any write changes the result."""
    stat = path.stat()
    return stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns


def _compute_fingerprint(path: Path) -> str:
    """Hash the signature and samples of the content, which detect disk corruption that changes no metadata."""
    signature = get_file_signature(path)
    fingerprint = hashlib.sha256(repr(signature).encode())
    with path.open("rb", buffering=0) as file:
        for offset in range(0, signature[0], SAMPLE_STRIDE):
            file.seek(offset)
            fingerprint.update(file.read(SAMPLE_BYTES))
    return fingerprint.hexdigest()
