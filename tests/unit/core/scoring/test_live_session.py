from functools import partial

import numpy as np
import pytest
from PIL import Image

from spooflens.core.metrics.temporal_pooling import pool_scores
from spooflens.core.scoring.live_session import FrameWindow

GRAY_LEVELS = {"L": 220, "s": 40, ".": 0}


def make_frame(gray_level):
    image = Image.new("RGB", (128, 64))
    image.paste((gray_level,) * 3, (0, 0, 64, 64))
    return image


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ("LLLsLL", "wwlsll"),
        ("LLLssLLLLL", "wwlssssssl"),
        ("LLL.L", "wwlnl"),
        ("LLL..LLL", "wwlnnwwl"),
        ("LLL_sss", "wwlwws"),
    ],
)
def test_verdict_is_pooled_and_resets_after_absence_or_timeout(toy_pipeline, frames, expected):
    now, actual = [0.0], ""
    window = FrameWindow(toy_pipeline.scorer.model_info, length=6, clock=lambda: now[0])
    for letter in frames:
        now[0] += 3 if letter == "_" else 0.2
        if letter != "_":
            result = window.add_frame(partial(toy_pipeline.score_image, make_frame(GRAY_LEVELS[letter])))
            actual += (result.verdict or result.status)[0]
    assert actual == expected


def test_session_score_equals_pooled_frame_scores(toy_pipeline):
    frames = [make_frame(gray_level) for gray_level in np.random.default_rng(0).integers(130, 250, 10).tolist()]
    window = FrameWindow(toy_pipeline.scorer.model_info, clock=lambda: 0)
    results = [window.add_frame(partial(toy_pipeline.score_image, image)) for image in frames]
    assert results[-1].p_live == pool_scores([toy_pipeline.score_image(image).results[0].p_live for image in frames])


@pytest.mark.parametrize(("levels", "is_frozen"), [([200, 210, 220, 230], False), ([200, 210, *[220] * 4], True)])
def test_frozen_camera_gets_warning(toy_pipeline, levels, is_frozen):
    window = FrameWindow(toy_pipeline.scorer.model_info, clock=lambda: 0)
    results = [window.add_frame(partial(toy_pipeline.score_image, make_frame(level))) for level in levels]
    assert ("static_video" in results[-1].warning_codes) == is_frozen


def test_attack_beside_subject_gives_spoof(toy_pipeline):
    window, both = FrameWindow(toy_pipeline.scorer.model_info, clock=lambda: 0), make_frame(220)
    both.paste((40,) * 3, (64, 0, 128, 64))
    *_, result = (
        window.add_frame(partial(toy_pipeline.score_image, image)) for image in [make_frame(220)] * 3 + [both]
    )
    assert (result.verdict, result.box.x) == ("spoof", 64)
