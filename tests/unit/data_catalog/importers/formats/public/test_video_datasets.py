import pytest


@pytest.mark.parametrize(
    "lists",
    [
        {"bob/PROTOCOL-grandtest.csv": "{live},0,bonafide,train\n{mask},1,rigidmask,eval\n", "PROTOCOL-LOO_a.csv": ""},
        {"protocol-Grandtest.CSV": 'WMCA\r\nPath;Label;Group\r\n"{live}.hdf5";0;Train\r\n"{mask}.hdf5";1;EVAL\r\n'},
        {"PROTOCOL-grandtest_train.csv": "{live},0", "PROTOCOL-grandtest_eval.csv": "{mask},1"},
        {"PROTOCOL-LOO_glasses.csv": "{live}\t0\ttrain\n{mask}\t1\teval"},
    ],
)
def test_wmca_reads_splits_from_protocol_variants(lists, create_files, read_entries):
    video_names = {"live": "face-station/31.01.18/035_01_000_0_01", "mask": "face-station/12.02.18/100_03_015_2_10"}
    texts = {name: text.format(**video_names) for name, text in lists.items()}
    root = create_files([f"{video}.hdf5" for video in video_names.values()], texts)
    assert list(read_entries(root, ["label", "split"])[1].values()) == ["spoof test", "live train"]


def test_videos_with_same_file_name_have_distinct_ids(create_files, read_entries):
    name = "attack_print_client001_session01_highdef_photo_adverse.mov"
    _, videos = read_entries(create_files([f"test/attack/fixed/{name}", f"test/attack/hand/{name}"]), ["video"])
    assert len(set(videos.values())) == 2
