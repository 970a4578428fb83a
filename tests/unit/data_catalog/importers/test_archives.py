import zipfile

import pytest

from spooflens.core.utils.errors import SpooflensError
from spooflens.data_catalog.importers import archives


def unpack_members(directory, members):
    with zipfile.ZipFile(directory / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    (directory / "out").mkdir()
    archives.unpack_archive(directory / "a.zip", directory / "out")


def test_unpack_treats_backslash_as_separator(tmp_path):
    unpack_members(tmp_path, {"live\\a.jpg": "a"})
    assert (tmp_path / "out/live/a.jpg").read_text() == "a"


@pytest.mark.parametrize("name", ["../a.jpg", "live/../../a.jpg", "..\\a.jpg", "C:/a.jpg", "{directory}/a.jpg"])
def test_unpack_rejects_path_traversal(name, tmp_path):
    with pytest.raises(SpooflensError, match="outside the extraction directory"):
        unpack_members(tmp_path, {"live/b.jpg": "b", name.format(directory=tmp_path): "a"})
    assert not list(tmp_path.rglob("*.jpg"))


@pytest.mark.parametrize(
    ("limit", "cause"), [("EXPANSION_EXEMPT_BYTES", "times its size"), ("MAX_UNPACKED_BYTES", "more than")]
)
def test_unpack_checks_limits_before_writing(limit, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, limit, 1000)
    with pytest.raises(SpooflensError, match=cause):
        unpack_members(tmp_path, {"a.jpg": bytes(1_000_000)})
    assert not list((tmp_path / "out").iterdir())


def test_unpack_reports_truncated_archive(tmp_path):
    (tmp_path / "a.zip").write_bytes(b"PK\3\4")
    with pytest.raises(SpooflensError, match="truncated"):
        archives.unpack_archive(tmp_path / "a.zip", tmp_path)
