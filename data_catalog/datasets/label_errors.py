"""Finding labels that a sample's nearest neighbors, or a model's scores, contradict."""

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spooflens.core.media.boxes import Crop
from spooflens.core.utils.labels import LIVE
from spooflens.data_catalog.datasets.records import Dataset
from spooflens.data_catalog.storage.workspace import Workspace

THUMBNAIL_SIDE = 8
NEIGHBOR_COUNT = 5
MAX_REFERENCE_SAMPLES = 10_000  # keeps the time linear in the dataset's size
MIN_CONFIDENCE = 0.9
CONFIRMED, CONTRADICTED = 1, -1


def compute_thumbnail_vector(crop: Crop) -> NDArray[np.float32]:
    """Return a crop's thumbnail as a vector with zero mean and unit norm, which is invariant to exposure."""
    colors = cv2.resize(crop, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    colors -= colors.mean()
    return np.asarray(colors / max(np.linalg.norm(colors), 1), np.float32)


def read_latest_scores(workspace: Workspace, dataset: Dataset) -> pd.DataFrame:
    """Return `dataset`, `crop`, `model` and `p_live` from the dataset's latest evaluation, or no rows.

    Of the evaluations in one comparison, the one with the lowest HTER is used.
    """
    return workspace.fetch_dataframe(
        """SELECT DISTINCT ON (crop) p.dataset, crop, model, p_live
        FROM store.predictions p JOIN store.runs r ON r.id = run JOIN store.samples s ON s.id = sample
        WHERE dataset_id = $1 AND p_live IS NOT NULL AND run = (
            SELECT id FROM store.runs
            WHERE kind = 'evaluate' AND status = 'finished' AND list_contains(dataset_ids, $1)
            ORDER BY coalesce((settings ->> 'comparison')::INT, id) DESC, (metrics ->> 'hter')::DOUBLE, id LIMIT 1
        )""",
        dataset.id,
    )


def verify_labels(faces: pd.DataFrame) -> pd.Series:
    """Check each label against the nearest neighbors and the model's score.

    Either source can confirm a label: a model's errors come in groups of similar images, and a screen that fills the
    crop resembles the live scene.

    Args:
        faces: Labeled samples with the columns `sketch` (the thumbnail vector) and `p_live`, which may be NaN.

    Returns:
        `CONFIRMED` or `CONTRADICTED` for each sample, 0 if uncertain, or NaN if neither source is reliable.
    """
    verdicts = []
    for _, domain_faces in faces.groupby("domain"):
        neighbor_votes, model_votes = (
            _drop_unreliable_votes(votes, domain_faces["label"])
            for votes in (_compute_neighbor_votes(domain_faces), _compute_model_votes(domain_faces))
        )
        votes = pd.concat([neighbor_votes, model_votes], axis=1)
        verdicts.append(votes.min(axis=1).mask((votes == CONFIRMED).any(axis=1), CONFIRMED))
    return pd.concat(verdicts) if verdicts else pd.Series(dtype=float)


def _compute_neighbor_votes(faces: pd.DataFrame) -> pd.Series:
    """Require all neighbors but one to agree, since label errors often come in pairs."""
    from sklearn.neighbors import NearestNeighbors  # takes a second, which would delay the UI's start

    if len(faces) <= NEIGHBOR_COUNT:
        return pd.Series(0, faces.index)
    thumbnails, live = np.stack(faces["sketch"].tolist()), (faces["label"] == LIVE).to_numpy()
    reference_indices = np.random.default_rng(0).permutation(len(faces))[:MAX_REFERENCE_SAMPLES]
    search = NearestNeighbors(n_neighbors=NEIGHBOR_COUNT + 1, algorithm="brute").fit(thumbnails[reference_indices])
    found = reference_indices[search.kneighbors(thumbnails, return_distance=False)]
    itself_last = np.argsort(found == np.arange(len(faces))[:, None], axis=1, kind="stable")
    agreeing = live[np.take_along_axis(found, itself_last, 1)[:, :NEIGHBOR_COUNT]] == live[:, None]
    return pd.Series(np.select([(~agreeing).sum(1) <= 1, agreeing.sum(1) <= 1], [CONFIRMED, CONTRADICTED]), faces.index)


def _compute_model_votes(faces: pd.DataFrame) -> pd.Series:
    label_probability = faces["p_live"].where(faces["label"] == LIVE, 1 - faces["p_live"])
    return pd.Series(
        np.select(
            [label_probability >= MIN_CONFIDENCE, label_probability <= 1 - MIN_CONFIDENCE], [CONFIRMED, CONTRADICTED]
        ),
        faces.index,
    ).where(label_probability.notna())


def _drop_unreliable_votes(votes: pd.Series, labels: pd.Series) -> pd.Series:
    """Keep `votes` only if they confirm at least half of each class, which fails if the classes look similar."""
    confirmed = (votes.dropna() == CONFIRMED).groupby(labels).mean()
    return votes if len(confirmed) == 2 and confirmed.min() >= 0.5 else votes * np.nan
