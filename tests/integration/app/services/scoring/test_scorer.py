import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

import spooflens
from spooflens.core.utils.errors import SpooflensError, UsageError
from spooflens.data_catalog.storage.models import find_model


@pytest.fixture(scope="module")
def scorer(trained_template):
    return spooflens.Scorer(find_model(spooflens.Workspace(trained_template), "tiny").file)


@pytest.fixture
def photo(face_directory):
    return face_directory / "live/collins/0.jpg"


def test_score_is_equal_for_all_source_types_and_threads(scorer, photo, trained_template):
    (expected,) = spooflens.Scorer("tiny", spooflens.Workspace(trained_template)).score(photo)
    array = np.array(Image.open(photo))
    sideways = Image.open(photo).rotate(90, expand=True)
    sideways.getexif()[ExifTags.Base.Orientation] = 6
    sources = [photo.read_bytes(), io.BytesIO(photo.read_bytes()), Image.open(photo), array, sideways]
    calls = [(source,) for source in sources] + [(array[..., ::-1], True), (array, False, np.float32(expected.box))]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda call: scorer.score(*call), calls))
    assert results == [[replace(expected, path="", p_live=pytest.approx(expected.p_live, abs=1e-5))]] * len(calls)
    assert [rows[0].path for rows in scorer.score_many([str(photo), array, photo])] == [str(photo), "", str(photo)]


def test_pickled_scorer_is_small_and_gives_same_score(scorer, photo):
    assert len(pickled := pickle.dumps(scorer)) < 1000
    assert pickle.loads(pickled).score(photo)[0].p_live == pytest.approx(scorer.score(photo)[0].p_live, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros((64, 64, 3)),), "float64; give uint8"),
        ((np.zeros((3, 64, 64), np.uint8),), r"shape \(3, 64, 64\)"),
        ((np.zeros((1, 64, 64, 3), np.uint8),), "shape"),
        ((None, True), "cannot score None"),
        ((io.StringIO(),), "open as text"),
        ((b"x", True), "is for arrays"),
        ((np.zeros((64, 64, 3), np.uint8), False, (60, 0, 20, 20)), "outside the image of 64 × 64"),
        ((np.zeros((64, 64, 3), np.uint8), False, (0.1, 0.1, 0.6, 0.6)), "not in fractions"),
        ((np.zeros((64, 64, 3), np.uint8), False, (0, 0, 64, 2)), "too narrow for a face"),
        ((np.zeros((64, 64, 3), np.uint8), False, (1, 2, 3)), "four numbers"),
    ],
)
def test_invalid_argument_raises_usage_error(scorer, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        scorer.score(*arguments)


def test_closed_file_and_single_source_for_score_many_are_rejected(scorer, photo):
    with photo.open("rb") as file:
        for single in (file, np.array(Image.open(photo)), Image.open(photo)):
            with pytest.raises(UsageError, match="takes a list"):
                scorer.score_many(single)
    with pytest.raises(UsageError, match="closed"):
        scorer.score(file)


def test_damaged_image_returns_error_result(scorer, photo):
    truncated = photo.read_bytes()[:3000]
    for source in (truncated, Image.open(io.BytesIO(truncated)), b"", "missing.jpg"):
        assert [(result.status, result.verdict) for result in scorer.score(source)] == [("error", None)]


def test_unknown_model_does_not_create_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("SPOOFLENS_HOME", str(tmp_path / "home"))
    for model, cause in {"mine": "no model named 'mine'; there are: starter", "a.safetensors": "no model file"}.items():
        with pytest.raises(SpooflensError, match=cause):
            spooflens.Scorer(model)
    assert not (tmp_path / "home").exists()


def test_session_waits_for_three_frames(scorer, photo):
    session = scorer.session(pause=600)
    assert [session.score(photo).status for _ in range(3)] == ["waiting", "waiting", "ok"]
    session.reset()
    assert session.score(photo).verdict is None
