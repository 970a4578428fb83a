"""Feature extraction for the faces of datasets, for analysis outside spooflens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from spooflens.app.services.models.model_store import open_model
from spooflens.core.checkpoints.pretrained import STARTER
from spooflens.core.inference.batch_prediction import predict_logits_and_features
from spooflens.core.scoring.scorer import sigmoid
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress
from spooflens.data_catalog.crops.crop_store import load_samples, read_crop
from spooflens.data_catalog.datasets.records import find_datasets
from spooflens.data_catalog.storage.workspace import Workspace


class Embedding(NamedTuple):
    """The result of `embed`."""

    rows: pd.DataFrame
    """The samples that have a face, with a `p_live` column."""
    features: np.ndarray
    """A float32 vector for each of `rows`. These are the features that calibration and adaptation use."""


def embed(
    workspace: Workspace, data: Sequence[str], model: str = STARTER, *, progress: ProgressCallback = null_progress
) -> Embedding:
    """Compute a model's feature vector and score for every face in the datasets.

    Args:
        workspace: The workspace that holds the datasets and the model.
        data: Dataset names.
        model: The name of a model that exposes features.
        progress: Called with the stage, the completed count and the total count.

    Returns:
        The samples and their features, in the same order.

    Raises:
        SpooflensError: The model exposes no features, or the datasets contain no faces.
    """
    datasets, loaded_model = find_datasets(workspace, data), open_model(workspace, model, progress)
    loaded_model.model_info.require("features", "embedding")
    samples = load_samples(workspace, datasets, loaded_model.crop_spec, progress)
    faces = samples[samples["status"] == "ok"].reset_index(drop=True)
    if faces.empty:
        raise SpooflensError(f"the selected data has no faces: {', '.join(data)}")
    logits, features = predict_logits_and_features(
        loaded_model.scorer, faces["crop_file"].tolist(), read_crop, progress, "Reading features"
    )
    return Embedding(faces.assign(p_live=sigmoid(logits)), features)
