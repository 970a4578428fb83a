"""Reading samples by ID, and copying them into another dataset."""

from collections.abc import Sequence

import pandas as pd

from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace

SAMPLE_FILTER_SQL = "id IN (SELECT unnest(?::BIGINT[])) AND status = 'ok'"


def read_faces(workspace: Workspace, samples: Sequence[int]) -> pd.DataFrame:
    """Return the rows of those `samples` that exist and have a face, including excluded ones."""
    return workspace.fetch_dataframe(
        f"FROM store.mended_samples WHERE {SAMPLE_FILTER_SQL} ORDER BY id", list(map(int, samples))
    )


def copy_faces(workspace: Workspace, samples: Sequence[int], target: Dataset) -> None:
    """Copy samples to `target`, with new IDs and with their current labels, subjects and domains."""
    workspace.execute(
        f"""INSERT INTO store.samples BY NAME
        SELECT * EXCLUDE (id, dataset, simulated, edited, excluded)
            REPLACE (? AS dataset_id, coalesce(copied_from, dataset_id) AS copied_from)
        FROM store.mended_samples WHERE {SAMPLE_FILTER_SQL} ORDER BY id""",
        target.id,
        list(map(int, samples)),
    )
