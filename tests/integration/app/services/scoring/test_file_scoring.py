import os
import subprocess
import sys

import pytest
from PIL import Image

from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.app.services.evaluation.evaluate import evaluate
from spooflens.app.services.models.model_store import open_model
from spooflens.app.services.results.query import query
from spooflens.app.services.scoring.files import load_pipeline, score_paths
from spooflens.core.scoring.pipeline import Pipeline
from spooflens.core.utils.file_search import SkippedFiles

FORK_SCRIPT = """
import multiprocessing, sys, torch, spooflens
torch.set_num_threads(2)
def verdict(_):
    return spooflens.Scorer("tiny", spooflens.Workspace(sys.argv[1])).score(sys.argv[2])[0].verdict
first = verdict(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(verdict, [0]).get(120) == [first] == ["live"]
"""


@pytest.fixture
def video_directory(tmp_path, face_directory):
    """Two animations with 0.7 s frames: a live one with one spoof frame, and one that ends with three spoof frames."""
    live, spoof = (
        [Image.open(file).resize((200, 200)) for file in sorted((face_directory / label / "collins").iterdir())]
        for label in ("live", "spoof")
    )
    for label, frames in {"live": [*live[:2], spoof[0], *live[2:4]], "spoof": [*live[:4], *spoof[:3]]}.items():
        (tmp_path / "clips" / label).mkdir(parents=True)
        frames[0].save(tmp_path / "clips" / label / "a.png", save_all=True, append_images=frames[1:], duration=700)
    return tmp_path / "clips"


def test_worst_window_determines_score_in_pipeline_and_dataset(trained_workspace, video_directory):
    live, spoof = Pipeline(open_model(trained_workspace, "tiny").scorer).score_files(
        sorted(video_directory.glob("*/a.png"))
    )
    results = [*live.results, *spoof.results]
    assert [result.verdict for result in results] == ["live", "spoof"]
    assert "not the stretch at" in results[1].warnings[-1]
    assert spoof.tracks[0].face.frame >= 4
    assert max(spoof.load_image().getpixel((2, 2))) < 40  # the attack's dark frame

    import_dataset(trained_workspace, video_directory, "clips")
    evaluate(trained_workspace, ["clips"], "tiny")
    stored = query(trained_workspace, "SELECT video, p_live FROM predictions WHERE dataset = 'clips' ORDER BY position")
    assert stored["video"].nunique() == 2
    assert stored["p_live"].tolist() == pytest.approx(live.tracks[0].scores + spoof.tracks[0].scores, abs=0.01)


def test_score_paths_reports_skipped_files(trained_workspace, tmp_path, face_directory, monkeypatch):
    (locked := tmp_path / "mixed" / "locked").mkdir(parents=True)
    for name in ("a.CR2", "b.cr2", "notes"):
        (locked.parent / name).touch()
    (locked.parent / "c.jpg").write_bytes((face_directory / "live" / "collins" / "0.jpg").read_bytes())

    def scandir(path, scandir=os.scandir):  # chmod has no effect for root
        if str(path) == str(locked):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", scandir)
    photo, directory = score_paths(
        load_pipeline("tiny", trained_workspace), [locked.parent], skipped_files=(skipped_files := SkippedFiles())
    )
    assert skipped_files.message.endswith("2 .cr2, 1 without a suffix.")
    assert (photo.status, directory.path) == ("ok", str(locked))
    assert directory.error == "the directory cannot be read (Permission denied)"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_scorer_works_after_fork(trained_workspace, video_directory):
    subprocess.run(
        [sys.executable, "-c", FORK_SCRIPT, trained_workspace.root, video_directory / "live" / "a.png"], check=True
    )
