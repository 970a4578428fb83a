import numpy as np
import pandas as pd
import pytest

from spooflens.data_catalog.datasets.label_errors import CONFIRMED, CONTRADICTED, verify_labels


@pytest.mark.parametrize(
    ("p_live", "verdict"), [(0.01, CONFIRMED), (0.5, CONTRADICTED), (np.nan, CONTRADICTED), (0.99, CONTRADICTED)]
)
def test_label_contradicted_by_neighbors_is_flagged_unless_model_confirms(p_live, verdict):
    sketches = np.random.default_rng(0).normal(np.repeat([0, 9], [11, 10])[:, None], size=(21, 4))
    columns = {"label": ["spoof", *["live"] * 10, *["spoof"] * 10], "p_live": [p_live, *[0.99] * 10, *[0.01] * 10]}
    verdicts = verify_labels(pd.DataFrame(columns | {"sketch": list(sketches), "domain": "door"}))
    assert verdicts.tolist() == [verdict, *[CONFIRMED] * 20]
