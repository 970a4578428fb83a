import pytest

from spooflens.core.utils.errors import SpooflensError


def test_list_file_name_gives_label(create_files, read_entries):
    files = {"pics/a b.jpg": "live - - train", "pics/b.jpg": "spoof - - dev", "pics/c.jpg": "- - - -"}
    root = create_files(files, {"Genuine-Train.TXT": "C:\\mine\\pics\\A B.JPG 1\r\n", "attacks_val.txt": "b.jpg,0"})
    assert read_entries(root) == ("lists", files)


def test_list_line_class_gives_label(create_files, read_entries):
    files = {"pics/a b.jpg": "live - - train", "pics/b.jpg": "spoof - - train", "pics/c.jpg": "spoof print - test"}
    lists = {"train_list.txt": "pics/a b.jpg 0\npics/b.jpg\t1\n", "test.txt": "c.jpg,print", "scores.txt": "b.jpg 0.7"}
    root = create_files(files, lists)
    assert read_entries(root, live_label="0") == ("lists", files)
    with pytest.raises(SpooflensError, match=r"train_list\.txt: the label '0' could mean"):
        read_entries(root)


def test_unrelated_parent_lists_are_ignored(create_files, read_entries):
    lists = {"fake.txt": "true1.jpg", "near/spoofing papers to read.txt": "true1.jpg"}
    root = create_files(["near/set/true1.jpg", "near/set/fake1.jpg"], lists)
    assert list(read_entries(root / "near/set", ["label"])[1].values()) == ["spoof", "live"]
