import pytest

from spooflens.data_catalog.importers.entries import SkippedEntry
from spooflens.data_catalog.importers.source_scanner import ImportOptions, SourceScanner
from tests.helpers.image_files import YOLO_NAMES, YOLO_ROW, list_entries


@pytest.mark.parametrize(
    "annotations",
    [
        {"list.csv": "path,label,box_x,box_y,box_width,box_height\na.jpg,live,1,1,0,9\nb.jpg,live,1,1,9,9\n"},
        {"_annotations.csv": "filename,class,xmin,ymin,xmax,ymax\na.jpg,real,5,5,5,9\nb.jpg,real,1,1,9,9\n"},
        {"a.txt": "0 .5 .5 0 .2", "b.txt": YOLO_ROW, "data.yaml": YOLO_NAMES},
    ],
)
def test_zero_area_box_skips_only_its_file(annotations, create_files):
    skipped, entry = list_entries(create_files(["a.jpg", "b.jpg"], annotations))
    assert isinstance(skipped, SkippedEntry)
    assert "box is empty" in skipped.reason
    assert (entry.path.name, entry.label) == ("b.jpg", "live")


def test_scanner_sorts_frames_in_natural_order(tmp_path):
    (video_directory := tmp_path / "live/ana/clip").mkdir(parents=True)
    for number in (9, 10, 100):
        (video_directory / f"frame{number}.jpg").touch()
    entries = SourceScanner(tmp_path, ImportOptions(), None, excluded_directory=tmp_path / "workspace")
    assert [entry.path.stem for entry in entries] == ["frame9", "frame10", "frame100"]
