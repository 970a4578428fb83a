"""An on-disk LRU cache of converted ONNX graphs, in the user's cache directory."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from spooflens.core.utils.atomic_io import atomic_write
from spooflens.core.utils.hashing import compute_content_hash

MAX_CACHE_BYTES = 2 << 30
INDEX_FILE_NAME = "index.json"
ENTRY_PATTERN = f"*-{'[0-9a-f]' * 12}"
SOURCE_ROOT = Path(__file__).parents[1]
# These compute constants, calibrate, hold weights, or trace the baselines.
LIBRARIES = ("numpy", "onnx", "onnxruntime", "pillow", "mtcnn", "torch", "open-clip-torch")

OnnxGraphs = Mapping[str, Path | bytes]


def get_cache_directory() -> Path:
    """Return the per-user directory in which converted ONNX graphs are cached."""
    return user_cache_path("spooflens") / "converted"


def get_or_convert_graphs(cache_key: str, convert: Callable[[], Mapping[str, bytes]]) -> OnnxGraphs:
    """Return cached graphs, converting them if the entry is missing or corrupt, or if the code has changed.

    Args:
        cache_key: Identifies all inputs of the conversion, such as a model file's content hash.
        convert: Returns the serialized graphs by name.

    Returns:
        The path of each graph, or its bytes if the cache is not writable.
    """
    directory, graphs = get_cache_directory() / f"{cache_key}-{_compute_code_hash()}", None
    if entry := _load_valid_entry(directory):
        return entry
    with suppress(OSError):  # with a read-only home or a full disk, convert without caching
        get_cache_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(get_cache_directory() / "lock"):  # workers that start together convert once
            if entry := _load_valid_entry(directory):
                return entry
            graphs = convert()
            _evict_entries(sum(map(len, graphs.values())))
            return _store_entry(graphs, directory)
    return graphs or convert()


def delete_cached_graphs(cache_key: str) -> None:
    """Delete the entries of `cache_key`, for every code version."""
    for directory in get_cache_directory().glob(f"{cache_key}-*"):
        shutil.rmtree(directory, ignore_errors=True)


def _load_valid_entry(directory: Path) -> OnnxGraphs | None:
    """Return the entry if all its hashes match. Disk corruption can change a weight without changing any timestamp."""
    with suppress(OSError, ValueError, TypeError):
        digests = dict(json.loads((directory / INDEX_FILE_NAME).read_bytes()))
        if all(compute_content_hash(directory / f"{name}.onnx") == digest for name, digest in digests.items()):
            with suppress(OSError):
                (directory / INDEX_FILE_NAME).touch()
            return {name: directory / f"{name}.onnx" for name in digests}
    return None


def _store_entry(graphs: Mapping[str, bytes], directory: Path) -> OnnxGraphs:
    files = {name: directory / f"{name}.onnx" for name in graphs}
    digests = {}
    for name, file in files.items():
        with atomic_write(file) as temporary_path:
            temporary_path.write_bytes(graphs[name])
            digests[name] = compute_content_hash(temporary_path)
    with atomic_write(directory / INDEX_FILE_NAME) as temporary_path:
        temporary_path.write_text(json.dumps(digests))
    return files


def _evict_entries(total_bytes: int) -> None:
    """Delete incomplete entries, and the least recently used ones, until `total_bytes` more fit in the cache."""
    directories = {
        directory: [file.stat() for file in directory.iterdir()]
        for directory in get_cache_directory().glob(ENTRY_PATTERN)
    }
    for directory in sorted(
        directories, key=lambda entry: -max((file.st_mtime for file in directories[entry]), default=0)
    ):
        total_bytes += sum(file.st_size for file in directories[directory])
        if total_bytes > MAX_CACHE_BYTES or not (directory / INDEX_FILE_NAME).exists():
            shutil.rmtree(directory, ignore_errors=True)


@cache
def _compute_code_hash() -> str:
    """Hash all code that a graph can depend on: `LIBRARIES`, and `core`, which imports no other project package."""
    versions = [installed.version for library in LIBRARIES for installed in distributions(name=library)]
    digest = hashlib.sha256(repr(versions).encode())
    for source in sorted(SOURCE_ROOT.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]
