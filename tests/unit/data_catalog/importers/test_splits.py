"""Every dataset format assigns splits by the same rule."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spooflens.data_catalog.importers.entries import ImportEntry
from tests.helpers.image_files import YOLO_NAMES, YOLO_ROW, list_entries


def read_splits(source):
    return {
        entry.path.relative_to(source).as_posix(): entry.split
        for entry in list_entries(source)
        if isinstance(entry, ImportEntry)
    }


def write_table(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns or {"image": [b"a"], "label": ["live"]}), path)


FORMATS = {
    "plain": {"live/a.jpg": ""},
    "csv": {"a.jpg": "", "metadata.csv": "file_name,label\na.jpg,live\n"},
    "metadata beside classes": {"live/a.jpg": "", "metadata.csv": "file_name,subject\nlive/a.jpg,ana\n"},
    "yolo": {"images/a.jpg": "", "labels/a.txt": YOLO_ROW, "data.yaml": YOLO_NAMES},
    "roboflow": {"a.jpg": "", "_classes.csv": "filename,real,fake\na.jpg,1,0\n"},
    "lists": {"a.jpg": "", "real.txt": "a.jpg"},
    "parquet": {},
}
DIRECTORY_SPLITS = {
    "partial-test": "test",
    "test_unseen": "test",
    "faces.val2017": "dev",
    "my training set": "train",
    "latest": None,
    "train_test": None,
    "non-test": None,
}


@pytest.mark.parametrize("dataset_format", FORMATS)
def test_directory_names_give_the_same_splits_in_every_format(dataset_format, create_files, tmp_path):
    for directory in DIRECTORY_SPLITS:
        create_files(texts={f"{directory}/{name}": text for name, text in FORMATS[dataset_format].items()})
        if dataset_format == "parquet":
            write_table(tmp_path / directory / "0000.parquet")
    assert {name.split("/")[0]: split for name, split in read_splits(tmp_path).items()} == DIRECTORY_SPLITS


def test_parquet_shard_names_give_splits(tmp_path):
    expected = {
        "data/test_unseen-00000-of-00001.parquet": "test",
        "data/faces-validation-00000-of-00002-2a1df75c.parquet": "dev",
        "data/train-00000-of-00001.parquet": "train",
        "data/contest-00000-of-00001.parquet": None,
    }
    for name in expected:
        write_table(tmp_path / name)
    assert read_splits(tmp_path) == expected


@pytest.mark.parametrize(
    "expected",
    [
        {"training_data/test/live/a.jpg": "test", "training_data/train/live/a.jpg": "train"},
        {"live/Val_Kilmer/a.jpg": None, "live/Ana_Lee/a.jpg": None},
        {"live/test_unseen/a.jpg": "test", "live/train_seen/a.jpg": "train"},
        {"test_unseen/live/a.jpg": "test"},
    ],
)
def test_split_name_precedence(expected, create_files):
    assert read_splits(create_files(expected)) == expected


def test_dataset_card_declares_splits(create_files, tmp_path):
    data_files = [{"split": "train", "path": "data/a-*"}, {"split": "test_hard", "path": ["holdout/**/*.parquet"]}]
    create_files(texts={"README.md": f"---\nconfigs: {json.dumps([{'data_files': data_files}])}\n---\n"})
    expected = {"data/a-0.parquet": "train", "data/b-0.parquet": None, "holdout/0.parquet": "test"}
    for name in expected:
        write_table(tmp_path / name)
    assert read_splits(tmp_path) == expected


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("train: a/images\nval: b/images\ntest: c/images", ["train", "dev", "test"]),
        ("train: ../a/images\nval: ../b/images\ntest: ../c/images", ["train", "dev", "test"]),
        ("path: /content/faces\ntrain: [a/images, b/images]\ntest: c", ["train", "train", "test"]),
        ("train: C:\\faces\\a\\images\ntest: C:\\faces\\b\\images\nval:", ["train", "test", None]),
        ("train: lists/one.txt\ntest: lists/two.txt", ["train", "test", "test"]),
        ("train: .\ntest: c/images", ["train", "train", "test"]),
        ("train: a/images\nval: a/images\ntest: absent/images", ["train", None, None]),
    ],
)
def test_yolo_config_declares_splits(config, expected, create_files):
    texts = {f"{name}/labels/1.txt": YOLO_ROW for name in "abc"} | {
        "data.yaml": YOLO_NAMES + config,
        "cross-validation.yaml": YOLO_NAMES + "train: c\nval: a",
        "lists/one.txt": "./a/images/1.jpg\n./b/images/1.jpg\n",
        "lists/two.txt": "/home/ana/faces/b/images/1.jpg\r\nc\\images\\1.jpg\r\n",
    }
    assert list(read_splits(create_files([f"{name}/images/1.jpg" for name in "abc"], texts)).values()) == expected


def test_split_lists_beside_class_directories_declare_splits(create_files):
    expected = {"live/a.jpg": "train", "spoof/b.jpg": "test", "spoof/c.jpg": None}
    assert (
        read_splits(create_files(expected, {"train.txt": "live/a.jpg 1", "test.csv": "path\nspoof/b.jpg"})) == expected
    )


def test_parquet_metadata_is_read(create_files, read_entries, tmp_path):
    write_table(tmp_path / "metadata.parquet", file_name=["a.jpg"], is_live=[True], split=["test"], tags=[["x"]])
    assert read_entries(create_files(["a.jpg"])) == ("csv", {"a.jpg": "live - - test"})
