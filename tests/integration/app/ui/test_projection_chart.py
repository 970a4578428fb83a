"""TODO"""

import json

import numpy as np
import pandas as pd
import pytest

from spooflens.app.ui.tabs.embeddings.chart import COLOR_MODES, build_projection_chart


@pytest.mark.parametrize("color_mode", COLOR_MODES)
@pytest.mark.parametrize("count", [3, 20_000])
def test_chart_contains_each_point_once(count, color_mode):
    random = np.random.default_rng(0)
    points = pd.DataFrame(random.random((count, 3)), columns=["x", "y", "p_live"]).assign(
        id=range(count),
        label=random.choice(["live", "spoof", None], count),
        verdict="live",
        attack=random.choice(["print", None], count),
        domain=[f"<b>{index % 40}" for index in range(count)],
        adapted=False,
        in_bank=False,
    )
    text = build_projection_chart(points, color_mode, "").to_json()
    traces = json.loads(text)["data"]
    assert sorted(sample for trace in traces for sample, _ in trace["customdata"]) == list(range(count))
    assert not any("<" in trace["name"] for trace in traces)
    assert len(text) < 10_000 + 60 * count
