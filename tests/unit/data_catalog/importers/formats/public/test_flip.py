def test_flip_wmca_source_role_comes_from_train_list(create_files, read_entries):
    name = "wmca/{}/real/01.02.18_002_01_000_0_00_00.jpg"
    texts = {f"txt/wmca_real_{role}.txt": name.format(role) for role in ("train", "test")}
    root = create_files([f"frame/{line}" for line in texts.values()], texts)
    assert list(read_entries(root, ["split", "role"])[1].values()) == ["test target", "train source"]


def test_flip_lists_give_roles_and_directories_give_splits(create_files, read_entries):
    frames = {
        "casia/train/fake/17_HR_2_frame0.png": "both casia spoof print 17 train casia/train/fake/17_HR_2",
        "casia/train/fake/17_HR_2_frame1.png": "target casia spoof print 17 train casia/train/fake/17_HR_2",
        "casia/test/fake/1_7_frame0.png": "source casia spoof replay 21 test casia/test/fake/1_7",
        "celeb/real/732_live_040170.jpg": "source celeb live - 732 - -",
        "cefa/train/fake/3_230_3_2_2_07.jpg": "source cefa spoof print 3_230 train cefa/train/fake/3_230_3_2_2",
    }
    first, _, other, celeb, cefa = frames
    lists = {
        "casia_fake_train": f"{first}\n{other}\n",
        "casia_fake_test": first,
        "casia_fake_shot": other,
        "celeb_real_train": celeb,
        "cefa_fake_train": cefa,
        "oulu_real_train": "oulu/train/real/1_1_01_1_frame0.png",
    }
    root = create_files(
        [f"data/MCIO/frame/{name}" for name in [*frames, "casia/test/fake/1_7_frame1.png"]],
        {f"data/MCIO/txt/{name}.txt": text for name, text in lists.items()},
    )
    expected = {f"data/MCIO/frame/{name}": values_text for name, values_text in frames.items()}
    fields = ["role", "domain", "label", "attack", "subject", "split", "video"]
    assert read_entries(root, fields) == ("flip", expected)
    assert read_entries(root / "data/MCIO/frame/celeb", fields) == ("flip", {f"data/MCIO/frame/{celeb}": frames[celeb]})
