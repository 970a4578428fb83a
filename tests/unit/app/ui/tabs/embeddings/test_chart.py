"""TODO"""

import numpy as np
import pandas as pd
import pytest

from spooflens.app.services.embeddings.projection import QueryPoint
from spooflens.app.ui.tabs.embeddings.chart import UNTYPED_ATTACK, build_projection_chart


def test_chart_connects_query_point_to_neighbors():
    points = pd.DataFrame({"id": [1, 2], "x": [0.0, 4.0], "y": [1.0, 5.0], "p_live": 0.5, "label": "live"})
    points = points.assign(adapted=False, in_bank=False)
    query_point = QueryPoint(None, 0.5, "live", np.array([2.0, 3.0]), points)
    *_, neighbor_lines, star = build_projection_chart(points, "score", "", query_point).data
    assert (neighbor_lines.x, star.x, star.y) == ((2, 0, None, 2, 4, None), (2,), (3,))


@pytest.mark.parametrize("attack_type_count", [0, 1, 30])
def test_no_attack_shares_the_color_or_the_group_of_live_faces(attack_type_count):
    rows = [("live", None), (None, None), ("spoof", None), ("spoof", "")]
    rows += [("spoof", f"type-{index}") for index in range(attack_type_count)] * 3
    points = pd.DataFrame(rows, columns=["label", "attack"])
    points = points.assign(id=points.index, x=0.0, y=0.0, p_live=0.5, adapted=False, in_bank=False)
    traces = {
        sample: trace for trace in build_projection_chart(points, "attack", "").data for sample, _ in trace.customdata
    }
    assert [traces[sample].name for sample in range(4)] == ["live", "unlabelled", UNTYPED_ATTACK, UNTYPED_ATTACK]
    assert [sample for sample, trace in traces.items() if trace.marker.color == traces[0].marker.color] == [0]
