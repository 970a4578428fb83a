def test_flat_lcc_fasd_uses_label_lists(create_files, read_entries):
    files = {"LCC_FASD/YOUTUBE_id43_s0_105.png": "live - id43 train", "LCC_FASD/spoof_1793.png": "spoof - - test"}
    live, spoof = (f"/kaggle/input/lcc-fasd/{name}\n" for name in files)
    root = create_files(files, {"CLIENT_TRAIN.txt": live, "IMPOSTER_TEST.txt": spoof})
    assert read_entries(root) == read_entries(root / "LCC_FASD") == ("lcc-fasd", files)


def test_celeba_ignores_invalid_boxes(create_files, read_entries):
    boxes = {"000001": "61 45 61 112 0.99", "000002": "61 45", "000003": "0 0 1 1 0.2"}
    directory = "Data/train/1/live"
    root = create_files(
        [f"{directory}/{n}.jpg" for n in boxes], {f"{directory}/{n}_BB.txt": box for n, box in boxes.items()}
    )
    assert list(read_entries(root, ["box"])[1].values())[:3] == ["Box(x=61, y=45, width=61, height=112)", "-", "-"]
