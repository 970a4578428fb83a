import base64
import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spooflens.core.scoring.warning_codes import WARNING_MESSAGES, find_warning_codes

ENCODED_IMAGE = base64.b64encode(np.random.default_rng(0).bytes(30_000)).decode()


@pytest.mark.parametrize(
    ("text", "expected_path", "cause"),
    [
        pytest.param(ENCODED_IMAGE, "", "base64", id="base64"),
        pytest.param(f"data:image/jpeg;base64,{ENCODED_IMAGE}", "", "base64", id="data-url"),
        ("rtsp://admin:se/cr@et@camera.example:554/secret?key=secret", "rtsp://camera.example:554", "URL"),
        ("https://camera.example/a.jpg?token=secret", "https://camera.example", "URL"),
        ("missing.jpg", "missing.jpg", "no such file"),
    ],
)
def test_result_omits_url_credentials_and_base64_data(toy_pipeline, text, expected_path, cause):
    for scored in (toy_pipeline.score(Path(text), text), *toy_pipeline.score_files([Path(text)])):
        (result,) = scored.results
        assert (result.status, result.path) == ("error", expected_path)
        assert cause in result.error
        assert len(result.error) < 100


@pytest.mark.parametrize(("levels", "is_static"), [([200] * 4, True), ([200, 210, 200, 210], False)])
def test_looped_still_image_gets_warning(toy_pipeline, levels, is_static):
    first, *others = (Image.new("RGB", (128, 64), (level,) * 3) for level in levels)
    first.save(file := io.BytesIO(), "TIFF", save_all=True, append_images=others)
    assert ("static_video" in toy_pipeline.score(file).results[0].warning_codes) == is_static


def test_multiple_faces_each_get_warning(toy_pipeline):
    image = Image.new("RGB", (128, 64), (200,) * 3)
    rows = [result.as_dict() for result in toy_pipeline.score_image(image).results]
    assert ["multiple_faces" in row["warning_codes"] for row in rows] == [True, True]
    assert find_warning_codes(rows[0]["warnings"]) == rows[0]["warning_codes"]
    image.paste(0, (64, 0, 128, 64))
    assert "multiple_faces" not in toy_pipeline.score_image(image).results[0].warning_codes


def test_manual_lists_every_warning_code(pytestconfig):
    manual = (pytestconfig.rootpath / "docs/commands.md").read_text(encoding="utf-8")
    assert [code for code in WARNING_MESSAGES if f"`{code}`" not in manual] == []
