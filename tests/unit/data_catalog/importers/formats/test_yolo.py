import pytest

from spooflens.core.media.boxes import Box
from spooflens.core.utils.errors import SpooflensError
from tests.helpers.image_files import YOLO_NAMES, YOLO_ROW, list_entries


@pytest.mark.parametrize(
    ("config", "row"),
    [
        ("kpt_shape: [2, 2]", f"{YOLO_ROW} .45 .4 .55 .4"),
        ("kpt_shape: [2, 3]", f"{YOLO_ROW} .45 .4 2 0 0 0"),
        ("kpt_shape: [1, 3]", f"{YOLO_ROW} .45 .4 .93"),
        ("", f"{YOLO_ROW} .45 .4 2 .55 .4 1"),
        ("", f"{YOLO_ROW} .45 .4 -1 -1"),
        ("", "0 .4 .3 .6 .3 .6 .7 .4 .7 .97"),
    ],
)
def test_yolo_box_excludes_keypoints_and_confidence(config, row, create_files):
    (entry,) = list_entries(create_files(["images/a.jpg"], {"labels/a.txt": row, "data.yaml": YOLO_NAMES + config}))
    assert entry.box == Box(40_000, 30_000, 20_000, 40_000)


YOLO = {
    "train/labels/a.txt": "0 0.1 0.1 0.1 0.1\n1 0.5 0.5 0.2 0.4\n",
    "valid/labels/b.txt": "0 0.4 0.3 0.6 0.3 0.6 0.7 0.4 0.7",
    "valid/labels/c.txt": "",
}
BOX = "Box(x=40000, y=30000, width=20000, height=40000)"


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        ({"data.yaml": "nc: 2\nnames: ['fake', 'real']"}, ["live", "spoof"]),
        ({"data.yaml": "names:\n  1: Print\n  0: Live"}, ["spoof", "live"]),
        ({"classes.txt": "real\r\nfake\r\n"}, ["spoof", "live"]),
    ],
)
def test_yolo_class_names_give_labels(names, labels, create_files, read_entries):
    root = create_files(["train/images/a.jpg", "valid/images/b.jpg", "valid/images/c.jpg"], YOLO | names)
    format_name, fields = read_entries(root, ["label", "subject", "split", "box"])
    assert format_name == "yolo"
    assert list(fields.values()) == [f"{labels[0]} - train {BOX}", f"{labels[1]} - dev {BOX}", "- - dev -"]
    assert read_entries(root / "train", ["label", "split"])[1] == {"train/images/a.jpg": f"{labels[0]} train"}


def test_yolo_numeric_classes_require_live_label(create_files, read_entries):
    root = create_files(["a.jpg", "b.jpg"], {"a.txt": "0 .5 .5 .2 .2", "b.txt": "1 .5 .5 .2 .2"})
    with pytest.raises(SpooflensError, match=r"data.yaml.*`live_label`"):
        read_entries(root)
    assert read_entries(root, ["label"], live_label="1") == ("yolo", {"a.jpg": "spoof", "b.jpg": "live"})


def test_yolo_tolerates_label_directories_mixed_case_and_invalid_yaml(create_files, read_entries):
    boxes = dict.fromkeys(("Real/a.txt", "split/val/LABELS/B.TXT"), "0 .5 .5 .2 .2")
    names = {"split/data.yaml": "names: [", "split/offline.yaml": "names: [fake, real]"}
    files = {"Real/a.jpg": "live - - -", "split/val/images/b.jpg": "spoof - - dev"}
    assert read_entries(create_files(files, boxes | names)) == ("yolo", files)


def test_yolo_single_class_falls_back_to_file_names(create_files, read_entries):
    files = {"real_1.jpg": "live - - -", "fake_1.jpg": "spoof - - -"}
    texts = dict.fromkeys(("real_1.txt", "fake_1.txt"), "0 .5 .5 .2 .2") | {"classes.txt": "face"}
    assert read_entries(create_files(files, texts)) == ("yolo", files)
