"""The contract of every registered dataset format. A new format needs an entry in EXAMPLES."""

import io
import json
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from spooflens.core.utils.progress import null_progress
from spooflens.data_catalog.importers.entries import ImportEntry
from spooflens.data_catalog.importers.formats.registry import DATASET_FORMATS
from spooflens.data_catalog.importers.source_scanner import ImportOptions, SourceScanner

REPLAY = "client001_session01"
EXPECTED_ENTRIES = {
    "oulu-npu": {
        "Train_files/1_1_20_1.avi": "live - 20 train",
        "Dev_files/6_3_21_3.avi": "spoof print 21 dev",
        "Test_files/2_2_36_4.avi": "spoof replay 36 test",
    },
    "casia-fasd": {
        "train_release/1/HR_1.avi": "live - 01 train",
        "train_release/1/2.avi": "live - 01 train",
        "train_release/1/HR_2.avi": "spoof print 01 train",
        "test_release/1/6.avi": "spoof print 21 test",
        "test_release/30/7.avi": "spoof replay 50 test",
        "test_release/30/HR_4.avi": "spoof replay 50 test",
    },
    "replay-attack": {
        f"train/real/{REPLAY}_webcam_authenticate_adverse_1.mov": "live - 001 train",
        f"devel/attack/fixed/attack_print_{REPLAY}_highdef_photo_adverse.mov": "spoof print 001 dev",
        f"replayattack-test/attack/hand/attack_mobile_{REPLAY}_mobile_photo_adverse.mov": "spoof replay 001 test",
        f"enroll/train/{REPLAY}_webcam_enroll_adverse.mov": None,
    },
    "msu-mfsd": {
        "scene01/real/real_client002_android_SD_scene01.mp4": "live - 002 train",
        "scene01/attack/attack_client001_laptop_SD_printed_photo_scene01.mov": "spoof print 001 test",
        "scene01/attack/attack_client055_laptop_SD_ipad_video_scene01.mov": "spoof replay 055 train",
    },
    "3dmad": {
        "Data/07_02_05.hdf5": "live - 07 train",
        "Data/08_03_01.hdf5": "spoof mask 08 dev",
        "session01/Data/13_01_01.hdf5": "live - 13 test",
    },
    "hkbu-mars": {"real/09/04_01_09.avi": "live - 09 -", "attack/09/04_01_9.avi": "spoof mask 09 -"},
    "siw": {
        "Train/live/003/003-1-1-1-1.mov": "live - 003 train",
        "Train/spoof/003/003-1-2-1-1.mov": "spoof print 003 train",
        "Test/spoof/165/165-2-3-4-2.mp4": "spoof replay 165 test",
        "Test/live/153/153-2-1-1-1.m.mov": "live - 153 test",
    },
    "wmca": {
        "face-station/31.01.18/035_01_000_0_01.hdf5": "live - 035 dev",
        "face-station/31.01.18/514_01_035_1_05.hdf5": "spoof glasses 514 test",
        "face-station/31.01.18/514_01_035_1_13.hdf5": "spoof rigid-mask 514 -",
        "face-station/31.01.18/514_01_035_2_18.hdf5": "spoof flexible-mask 514 -",
        "face-station/31.01.18/514_01_035_3_10.hdf5": "spoof replay 514 -",
        "face-station/31.01.18/514_01_035_3_11.hdf5": "spoof print 514 -",
        "preprocessed-face-station_CDIT/31.01.18/514_01_035_3_11.hdf5": None,
    },
    "celeba-spoof": {
        "Data/train/12/live/000001.jpg": "live - 12 train",
        "Data/test/7/spoof/494405.png": "spoof replay 7 test",
    },
    "casia-surf": {
        "Training/real_part/CLKJ_AS0005/real.rssdk/color/91.jpg": "live - CLKJ_AS0005 train",
        "Training/fake_part/CLKJ_AS0005/04_en_b.rssdk/color/91.jpg": "spoof print CLKJ_AS0005 train",
        "Training/fake_part/CLKJ_AS0005/04_en_b.rssdk/depth/91.jpg": None,
        "Data/real_part/CLKJ_BS0001/real.rssdk/color/0015.jpg": "live - CLKJ_BS0001 dev",
        "Val/0000/000000-color.jpg": "live - - dev",
        "Val/0000/000000-ir.jpg": None,
        "Val/0000/000001-color.jpg": "spoof print - dev",
        "Testing/0000/000000-color.jpg": "spoof print - test",
    },
    "cefa": {
        "Ethnicity/AF/AF-223/1_223_1_1_1/color/0001.jpg": "live - 1_223 dev",
        "Ethnicity/AF/AF-223/1_223_1_1_1/ir/0001.jpg": None,
        "Ethnicity/CA/CA-300-1/2_300_3_1_4/color/0001.jpg": "spoof replay 2_300 test",
        "Mask/3D-Mask/073/1_073_1_0_2_1_1/color/0001.jpg": "spoof mask mask_1_073 test",
        "train/3_199_3_2_2/profile/0001.jpg": "spoof print 3_199 train",
        "dev/003000/profile/0001.jpg": "live - - dev",
        "test/003000/profile/0001.jpg": "- - - test",
    },
    "casia-frames": {
        "train_img/train_img/color/17_7.avi_25_fake.jpg": "spoof replay 17 train",
        "train_img/train_img/color/5_1.avi_25_real.jpg": "live - 05 train",
        "train_img/train_img/depth/5_1.avi_25_real.jpg": None,
        "test_img/test_img/color/5_HR_2.avi_100_fake.jpg": "spoof print 25 test",
    },
    "rose-youtu": {
        "2/G_NT_5s_g_E_2_1.mp4": "live - 2 train",
        "2/Pq_T_HS_wg_E_2_44.mp4": "spoof print 2 train",
        "13/Vm_NT_ZTE_wg_E_13_120.mp4": "spoof replay 13 test",
        "20/Mc_NT_5s_g_E_20_51_29.jpg": "spoof paper-mask 20 test",
    },
    "nuaa": {
        "ClientRaw/0010/0010_01_05_03_115.jpg": "live - 0010 test",
        "ImposterRaw/0010/0010_01_05_02_115.jpg": "spoof print 0010 train",
        "ImposterRaw/0010/Thumbs.db": None,
        "ImposterRaw/0010/copy.jpg": "not named like a file of NUAA",
    },
    "lcc-fasd": {
        "LCC_FASD_training/real/a.png": "live - - train",
        "LCC_FASD_development/spoof/real_1.png": "spoof - - dev",
        "LCC_FASD_evaluation/spoof_1.png": "spoof - - test",
    },
}
LISTS = {
    "wmca": {
        "WMCA_Grandtest.txt": ",client_id,filepath,group,label\n"
        "0,35,31.01.18/035_01_000_0_01,dev,bonafide\n1,514,face-station/31.01.18/514_01_035_1_05,eval,attack\n"
    },
    "celeba-spoof": {
        "metas/intra_test/test_label.json": json.dumps({"Data/test/7/spoof/494405.png": [0] * 40 + [9, 1, 1, 1]})
    },
    "casia-surf": {
        "val_private_list.txt": "Val/0000/000000-color.jpg d i 1\r\nVal/0000/000001-color.jpg d i 0\r\n",
        "TEST_private_list.txt": "Testing\\0000\\000000-color.jpg;d;i;0\r",
        "protocol/CASIA_SURF@p1_video_dev.txt": "Data/real_part/CLKJ_BS0001/real.rssdk 0\n",
    },
    "cefa": {"4@1_dev_ref.txt": "dev/003000 1\n"},
}


def create_npy_bytes():
    np.save(content := io.BytesIO(), np.zeros((2, 4, 4, 3), np.uint8))
    return content.getvalue()


PAIR = {"a.jpg": "", "b.jpg": ""}
EXAMPLES = {name: dict.fromkeys(tree, "") | LISTS.get(name, {}) for name, tree in EXPECTED_ENTRIES.items()} | {
    "plain": {"live/ana/clip/1.jpg": "", "live/ana/clip/2.jpg": "", "print/a.mp4": ""},
    "csv": PAIR | {"list.csv": "path,label\na.jpg,live\nb.jpg,print\n"},
    "lists": PAIR | {"real.txt": "a.jpg", "fake.txt": "b.jpg"},
    "yolo": PAIR | {"a.txt": "0 .5 .5 .2 .2", "b.txt": "1 .5 .5 .2 .2", "data.yaml": "names: [real, fake]"},
    "roboflow": PAIR | {"_classes.csv": "filename,real,fake\na.jpg,1,0\nb.jpg,0,1\n"},
    "parquet": {"train.parquet": pd.DataFrame({"image": [b"a", b"b"], "label": ["live", "spoof"]}).to_parquet()},
    "tta-fas": {"casia_images_live.npy": create_npy_bytes(), "casia_print_images.npy": create_npy_bytes()},
    "flip": {f"txt/surf_{word}_train.txt": f"surf/train/{word}/a.jpg" for word in ("real", "fake")}
    | {f"frame/surf/train/{word}/a.jpg": "" for word in ("real", "fake")},
}


@pytest.mark.parametrize("name", DATASET_FORMATS)
def test_format_satisfies_contract(name, tmp_path):
    for file, content in (EXAMPLES[name] | {"licence.pdf": ""}).items():
        (path := tmp_path / "download" / file).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    scanner = SourceScanner(tmp_path, ImportOptions(), None, excluded_directory=tmp_path / "workspace")
    entries = [entry for entry in scanner if isinstance(entry, ImportEntry)]

    assert scanner.format.name == name
    assert list(scanner) == list(scanner)
    assert {entry.label for entry in entries} - {None} == {"live", "spoof"}
    assert {entry.split for entry in entries} <= {"train", "dev", "test", None}
    assert all(entry.path.is_file() and (entry.label == "spoof" or entry.attack is None) for entry in entries)
    assert len({(entry.path, entry.row) for entry in entries}) == len(entries)
    videos = [video for video, _ in groupby(entry.video for entry in entries) if video]
    assert len(videos) == len(set(videos))
    files = sum(path.is_file() for path in tmp_path.rglob("*"))
    assert len({entry.path for entry in entries}) + scanner.scan(null_progress).ignored_by_suffix.total() == files


@pytest.mark.parametrize("wrapper", ["", "download/"])
@pytest.mark.parametrize("format_name", EXPECTED_ENTRIES)
def test_public_dataset_is_detected_and_parsed(format_name, wrapper, create_files, read_entries):
    files = {wrapper + name: fields for name, fields in EXPECTED_ENTRIES[format_name].items()}
    root = create_files(files, {wrapper + name: text for name, text in LISTS.get(format_name, {}).items()})
    assert read_entries(root) == (format_name, {name: fields for name, fields in files.items() if fields})


@pytest.mark.parametrize(
    ("format_name", "subdirectory", "consequence"),
    [
        ("celeba-spoof", "Data/test", "there are no attack types"),
        ("casia-surf", "Val", "images of Val are unlabelled"),
        ("cefa", "dev", "the dev videos are unlabelled"),
        ("wmca", "face-station", "there are no splits"),
    ],
)
def test_subdirectory_uses_parent_lists_or_reports_them_missing(
    format_name, subdirectory, consequence, create_files, read_entries
):
    root = create_files(EXPECTED_ENTRIES[format_name])
    assert f"this list was not found, so {consequence}" in read_entries(root / subdirectory)[1].values()
    create_files(texts=LISTS[format_name])
    expected = {
        name: fields
        for name, fields in EXPECTED_ENTRIES[format_name].items()
        if fields and name.startswith(subdirectory)
    }
    assert read_entries(root / subdirectory) == (format_name, expected)
    assert read_entries(root / subdirectory, within=[root / subdirectory])[1] != expected
