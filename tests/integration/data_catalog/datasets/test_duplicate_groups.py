import pandas as pd

from spooflens.data_catalog.crops.crop_store import load_samples
from spooflens.data_catalog.datasets.records import find_datasets


def test_missing_hashes_are_recomputed(trained_workspace):
    (dataset,) = find_datasets(trained_workspace, ["faces"])
    imported = load_samples(trained_workspace, [dataset], dataset.crop_spec)
    trained_workspace.execute("UPDATE store.samples SET looks = NULL")
    filled = load_samples(trained_workspace, [dataset], dataset.crop_spec)
    pd.testing.assert_frame_equal(filled, imported)
    assert imported["scene"].nunique() < 12 and imported.groupby("scene")["subject"].nunique().max() == 1
