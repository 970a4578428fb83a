"""Duplicate groups: samples that are not independent, being frames of one video or near-duplicates.

The catalog stores a sample's perceptual hash in the column `looks`, and its group in the column `scene`.
"""

import cv2
import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spooflens.core.media.boxes import Crop
from spooflens.core.utils.batching import iter_batches
from spooflens.core.utils.progress import ProgressCallback
from spooflens.data_catalog.datasets.crop_files import decode_crop
from spooflens.data_catalog.datasets.near_duplicates import (
    HASH_BYTES,
    Hashes,
    compute_hamming_distances,
    compute_perceptual_hash,
    find_close_pairs,
)
from spooflens.data_catalog.datasets.records import Dataset, get_crop_path
from spooflens.data_catalog.storage.workspace import Workspace

# Two people in one studio can be this close too, so comparing all files would chain a large dataset into one group.
BURST_DISTANCE = 52
BURST_LENGTH = 32
HASH_BATCH_SIZE = 2000


def hash_crop(crop: Crop) -> str:
    """Return the perceptual hash of an RGB crop, in hexadecimal."""
    return compute_perceptual_hash(np.asarray(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), np.uint8)).tobytes().hex()


def fill_missing_hashes(workspace: Workspace, dataset: Dataset, progress: ProgressCallback) -> None:
    """Compute and store the perceptual hashes of samples that an older version imported."""
    sql = "SELECT id, crop FROM store.samples WHERE dataset_id = ? AND crop IS NOT NULL AND looks IS NULL"
    unhashed_rows = workspace.fetch_rows(sql, dataset.id)
    for rows in iter_batches(
        unhashed_rows, HASH_BATCH_SIZE, progress, f"Looking for near-duplicates in {dataset.name}"
    ):
        crops = (decode_crop(get_crop_path(workspace, dataset.id, row["crop"], dataset.crop_spec)) for row in rows)
        workspace.execute(
            """UPDATE store.samples SET looks = found
            FROM (SELECT unnest(?::BIGINT[]) AS sample, unnest(?::VARCHAR[]) AS found) WHERE id = sample""",
            [row["id"] for row in rows],
            ["" if crop is None else hash_crop(crop) for crop in crops],
        )


def find_duplicate_groups(samples: pd.DataFrame) -> np.ndarray:
    """Return the group of each row of `samples`, identified by its lowest sample ID."""
    rows = samples.reset_index(drop=True).assign(row=np.arange(len(samples)))
    frames = rows.dropna(subset="video")
    links = [np.array([frames["row"], frames.groupby(["dataset", "video"])["row"].transform("min")], int)]
    faces = rows[rows["looks"].astype("str").str.len() == 2 * HASH_BYTES]
    faces = faces.sort_values(["dataset", "path", "array_row", "frame"])
    hashes = np.frombuffer(bytes.fromhex("".join(faces["looks"])), np.uint8).reshape(-1, HASH_BYTES)
    group_ids = faces.groupby(["dataset", "label", "subject"], dropna=False).ngroup().to_numpy()
    links += [
        faces["row"].to_numpy()[pairs] for pairs in (find_close_pairs(hashes), _find_burst_pairs(hashes, group_ids))
    ]
    first, second = np.hstack(links)
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(rows), len(rows)))
    return rows.groupby(connected_components(graph, directed=False)[1])["id"].transform("min").to_numpy()


def _find_burst_pairs(hashes: Hashes, group_ids: np.ndarray) -> np.ndarray:
    """Return the [2, N] indices of similar files that are close in order and share a subject and a label."""
    pairs = []
    for gap in range(1, BURST_LENGTH + 1):
        is_similar = (compute_hamming_distances(hashes[:-gap], hashes[gap:]) <= BURST_DISTANCE) & (
            group_ids[:-gap] == group_ids[gap:]
        )
        pairs.append(np.flatnonzero(is_similar) + np.array([[0], [gap]]))
    return np.hstack(pairs)
