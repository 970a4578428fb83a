import os
import shutil
from types import SimpleNamespace

import pytest

from spooflens.core.onnx import graph_cache
from spooflens.core.onnx.graph_cache import get_or_convert_graphs


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(graph_cache, "get_cache_directory", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def test_cache_converts_once_and_rebuilds_corrupt_entry(cache_directory):
    file = get_or_convert_graphs("one", lambda: {"part": b"first"})["part"]
    assert get_or_convert_graphs("one", lambda: {"part": b"second"})["part"].read_bytes() == b"first"
    file.write_bytes(b"fir5t")
    assert get_or_convert_graphs("one", lambda: {"part": b"third"})["part"].read_bytes() == b"third"
    for index in ("", "{}", "null", "[1]"):
        file.with_name(graph_cache.INDEX_FILE_NAME).write_text(index)
        assert get_or_convert_graphs("one", lambda index=index: {"part": index.encode()})["part"].read_text() == index


def test_code_change_invalidates_entry(cache_directory, monkeypatch):
    get_or_convert_graphs("one", lambda: {"part": b"old"})
    monkeypatch.setattr(graph_cache, "_compute_code_hash", lambda: "newer")
    assert get_or_convert_graphs("one", lambda: {"part": b"new"})["part"].read_bytes() == b"new"


@pytest.mark.parametrize(
    "source", ["checkpoints/position_embeddings.py", "checkpoints/model_config.py", "scoring/correction.py"]
)
def test_key_covers_code_outside_onnx_package(source, tmp_path, monkeypatch):
    root = shutil.copytree(
        graph_cache.SOURCE_ROOT, tmp_path / "core", ignore=shutil.ignore_patterns("*.safetensors", "*.pyc")
    )
    monkeypatch.setattr(graph_cache, "SOURCE_ROOT", root)
    before = graph_cache._compute_code_hash.__wrapped__()
    (root / source).write_text((root / source).read_text("utf-8") + "CONSTANT = 2", "utf-8")
    assert graph_cache._compute_code_hash.__wrapped__() != before


def test_key_covers_library_versions(monkeypatch):
    before = graph_cache._compute_code_hash.__wrapped__()
    monkeypatch.setattr(graph_cache, "distributions", lambda name: [SimpleNamespace(version="0.1")])
    assert graph_cache._compute_code_hash.__wrapped__() != before


def test_cache_evicts_least_recently_used_entry(cache_directory, monkeypatch):
    monkeypatch.setattr(graph_cache, "MAX_CACHE_BYTES", 2500)
    files = {cache_key: get_or_convert_graphs(cache_key, lambda: {"part": bytes(1000)})["part"] for cache_key in "ab"}
    for file in cache_directory.glob("*/*"):
        os.utime(file, (0, 0))
    for cache_key in "ac":
        files[cache_key] = get_or_convert_graphs(cache_key, lambda: {"part": bytes(1000)})["part"]
    assert [cache_key for cache_key, file in files.items() if file.exists()] == ["a", "c"]


def test_unwritable_cache_returns_graphs_in_memory(cache_directory):
    cache_directory.touch()
    assert get_or_convert_graphs("one", lambda: {"part": b"graph"}) == {"part": b"graph"}
