"""The interface that maps face crops to logits, for any inference backend."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from spooflens.core.checkpoints.model_info import ModelInfo
from spooflens.core.media.boxes import Crop
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.progress import ProgressCallback, null_progress

BATCH_SIZE = 16


class CropScorer(ABC):
    """Base class of scorers. A subclass sets `model_info` and `engine`, and implements `compute_logits`.

    An instance is immutable and shared between threads. Its inputs are crops made by `model_info.crop_spec`.
    """

    model_info: ModelInfo
    engine: str
    """Identifies the backend and precision in runs and cache keys."""

    @abstractmethod
    def compute_logits(self, crops: Sequence[Crop]) -> Floats:
        """Compute the logit of `p_live` for each crop.

        Args:
            crops: One or more crops, with no upper limit.

        Returns:
            The logits [crops].
        """

    def compute_logits_and_features(
        self, crops: Sequence[Crop], progress: ProgressCallback = null_progress
    ) -> tuple[Floats, Floats]:
        """Compute the logits and the features that a `Correction` uses. Requires the `features` capability.

        Args:
            crops: One or more crops.
            progress: The progress callback.

        Returns:
            The logits [crops] and the features [crops, width].
        """
        raise NotImplementedError

    def compute_p_live(self, crops: Sequence[Crop]) -> list[float]:
        """Return `p_live` for each crop. `crops` may be empty."""
        return sigmoid(self.compute_logits(crops)).tolist() if len(crops) else []


def sigmoid(logits: Floats) -> Floats:
    """Convert logits to probabilities in float64, since float32 rounds confident scores to 1 and loses their order."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-np.asarray(logits, np.float64)))
