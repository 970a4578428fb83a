import json
import shutil

import numpy as np
import pytest
from PIL import Image

from spooflens.app.services.audit.audit_datasets import audit_datasets
from spooflens.app.services.datasets.edit_labels import mend_dataset
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.data_catalog.datasets.near_duplicates import HASH_BYTES, find_near_duplicates
from spooflens.data_catalog.datasets.records import get_dataset
from spooflens.data_catalog.runs.records import RunRecorder, build_prediction_rows
from tests.helpers.image_files import read_sample_rows


@pytest.fixture
def source(tmp_path):
    """Smooth random images with no feature that predicts the label."""
    rng = np.random.default_rng(0)
    for split in ("train", "test"):
        for label in ("live", "spoof"):
            (directory := tmp_path / "source" / split / label / f"{split}-person").mkdir(parents=True)
            for index in range(6):
                pixels = rng.integers(0, 256, (16, 16, 3), np.uint8)
                Image.fromarray(pixels).resize((96, 96)).save(directory / f"{index}.png")
    return tmp_path / "source"


def collect_warnings(workspace, source):
    import_dataset(workspace, source, "set", cropped=True)
    return {f.check: f for f in audit_datasets(workspace, ["set"]).findings if f.status == "warning"}


def test_audit_of_clean_dataset_has_no_warnings(workspace, source):
    assert not collect_warnings(workspace, source)


def test_audit_reports_leakage(workspace, source):
    live = source / "train/live/train-person"
    shutil.copy(live / "0.png", source / "train/spoof/train-person/copy.png")
    (leak := source / "test/live/train-person").mkdir()
    Image.open(live / "1.png").resize((70, 70)).save(leak / "smaller.jpg", quality=60)
    (leak / "empty.png").touch()
    assert {check: (f.value, len(f.samples)) for check, f in collect_warnings(workspace, source).items()} == {
        "Duplicates": (1, 1),
        "Label conflicts": (1, 2),
        "Near-duplicates across splits": (1, 1),
        "Subjects across splits": (1, 15),
        "Faces not found": (1 / 14, 1),
    }


def test_audit_reports_shortcuts_with_direction(workspace, source):
    for path in source.glob("*/spoof/*/*"):
        Image.open(path).point(lambda value: value // 2).resize((200, 200)).save(path)
    findings = collect_warnings(workspace, source)
    assert "Live faces are brighter" in findings["Shortcut: brightness"].message
    assert "Live faces are smaller" in findings["Shortcut: size"].message


def test_audit_command_reports_single_class_split_and_shared_faces(workspace, source, run_cli):
    shutil.rmtree(source / "test/spoof")
    import_dataset(workspace, source, "set", cropped=True)
    import_dataset(workspace, source / "test", "part", cropped=True)
    output = run_cli(workspace, "audit", "--data", "set,part", "--format", "json", "--strict", code=1).stdout
    findings = {finding["check"]: finding for finding in json.loads(output)["findings"]}
    assert "Only one class in split test" in findings["Class balance"]["message"]
    assert findings["Near-duplicates across splits"]["value"] == 6


def test_near_duplicate_search_scales_to_large_index():
    rng = np.random.default_rng(0)
    hashes = rng.integers(0, 256, (20_000, HASH_BYTES), np.uint8)
    noise = np.packbits(rng.permuted(np.tile(np.arange(256) < 16, (200, 1)), axis=1), axis=1)
    assert find_near_duplicates(hashes[:200] ^ noise, hashes).tolist() == list(range(200))
    assert (find_near_duplicates(~hashes[:200], hashes) == -1).all()


def find_wrong_labels(workspace):
    report = audit_datasets(workspace, ["set"])
    (finding,) = [finding for finding in report.findings if finding.check == "Likely wrong labels"]
    return finding.status, [report.names[sample] for sample in finding.samples]


def test_audit_flags_mislabeled_near_duplicate_until_relabeled(workspace, tmp_path):
    rng = np.random.default_rng(0)
    base_images = rng.integers(0, 200, (2, 16, 16, 3))
    for label, base_indices in (("live", [0] * 12), ("spoof", [1] * 12 + [0])):
        (tmp_path / "s" / label).mkdir(parents=True)
        for index, pixels in enumerate(base_images[base_indices]):
            frame = (pixels + rng.integers(0, 50, pixels.shape)).astype(np.uint8)
            Image.fromarray(frame).save(tmp_path / "s" / label / f"{index}.png")
    import_dataset(workspace, tmp_path / "s", "set", cropped=True)
    assert find_wrong_labels(workspace) == ("warning", ["spoof/12.png"])
    mend_dataset(workspace, "set", "spoof/12.png", label="live")
    assert find_wrong_labels(workspace) == ("ok", [])


def test_audit_falls_back_to_accurate_model_predictions(workspace, source):
    import_dataset(workspace, source, "set", cropped=True)
    assert find_wrong_labels(workspace) == ("unchecked", [])
    rows, dataset = read_sample_rows(workspace), get_dataset(workspace, "set")
    correct_scores = np.where(rows["label"] == "live", 0.99, 0.01)
    for scores, expected in (
        ([0.01, *correct_scores[1:]], ("warning", ["test/live/test-person/0.png"])),
        ([0.01] * len(rows), ("unchecked", [])),
    ):
        with RunRecorder(workspace, "evaluate", {}, datasets=[dataset]) as run:
            run.add(predictions=build_prediction_rows(rows, scores, 0.5))
        assert find_wrong_labels(workspace) == expected
    for hter, scores in ((0.1, [0.01, *correct_scores[1:]]), (0.2, [0.01, 0.01, *correct_scores[2:]])):
        with RunRecorder(workspace, "evaluate", {"comparison": 3}, datasets=[dataset]) as run:
            run.add(predictions=build_prediction_rows(rows, scores, 0.5))
            run.metrics = {"hter": hter}
    assert find_wrong_labels(workspace) == ("warning", ["test/live/test-person/0.png"])
