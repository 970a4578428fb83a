import shutil

import pytest

from spooflens.app.services.datasets import preview as preview_module
from spooflens.app.services.datasets.preview import import_or_preview, preview_import
from spooflens.data_catalog.datasets.records import list_datasets


@pytest.fixture
def source(tmp_path):
    for name in ("train/live/a.jpg", "train/live/b.jpg", "test/print/a.mp4", "loose.jpg", "a.pdf", "b.pdf"):
        (file := tmp_path / "door" / name).parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    return tmp_path / "door"


@pytest.mark.parametrize("zipped", [False, True])
def test_preview_counts_files_without_importing(zipped, source, workspace):
    preview = preview_import(workspace, shutil.make_archive(source, "zip", source) if zipped else source)
    assert preview.table == (
        ["label", "train", "test", "no split"],
        [["live", 2, 0, 0], ["spoof", 0, 1, 0], ["unlabelled", 0, 0, 1]],
    )
    assert dict(preview.details) == {
        "Attack types": "print (1)",
        "Unlabelled": "1, such as loose.jpg",
        "Skipped": "a.pdf and 1 more: not a type of image or video that can be imported",
        "Passed over": ".pdf (2)",
    }
    assert list_datasets(workspace) == []


def test_only_long_import_returns_preview(source, workspace, monkeypatch):
    def try_import():
        return import_or_preview(workspace, lambda *_, **__: "imported", source, "door", False)

    assert try_import() == "imported"
    monkeypatch.setattr(preview_module, "LONG_IMPORT_IMAGE_COUNT", 10)
    assert try_import().files == 4
