"""The features and logits that a correction is fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spooflens.core.inference.batch_prediction import predict_logits_and_features
from spooflens.core.media.boxes import Crop
from spooflens.core.scoring.correction import Correction
from spooflens.core.scoring.scorer import CropScorer
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.progress import ProgressCallback, null_progress

BoolArray = NDArray[np.bool_]


@dataclass(frozen=True)
class ModelOutputs:
    """A model's outputs, with one row for each face."""

    features: Floats
    """Shape [faces, width]. The width is 0 if the model exposes no features."""
    margins: Floats
    """`logit - logit(threshold)`, which is 0 at the decision boundary."""

    def __getitem__(self, rows: np.ndarray) -> "ModelOutputs":
        return ModelOutputs(self.features[rows], self.margins[rows])

    def apply_correction(self, correction: Correction) -> Floats:
        """Return the margins after `correction`."""
        return self.margins + correction(self.features)


def compute_model_outputs(
    scorer: CropScorer,
    faces: Sequence[Any],
    progress: ProgressCallback = null_progress,
    load_crop: Callable[[Any], Crop] = np.asarray,
) -> ModelOutputs:
    """Score `faces` in batches.

    Args:
        scorer: The model.
        faces: The crops, or any items that `load_crop` accepts.
        progress: Called for each batch.
        load_crop: Returns the crop of an item, so that only a few crops are in memory at once.

    Raises:
        SpooflensError: A logit is not finite.
    """
    logits, features = predict_logits_and_features(scorer, faces, load_crop, progress, parallel=True)
    if not np.isfinite(logits).all():
        raise SpooflensError("the model's logit for a face is infinite or not a number, so it cannot be fitted")
    return ModelOutputs(features, logits - scorer.model_info.threshold_logit)
