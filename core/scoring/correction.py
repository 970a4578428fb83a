"""The linear logit correction that calibration and the `guarded` adapter add to a model."""

from dataclasses import dataclass

import numpy as np

from spooflens.core.utils.arrays import MIN_NORM, Floats

UNBOUNDED = (-1e4, 1e4)  # a checkpoint may contain only finite numbers


@dataclass(frozen=True, eq=False)
class Correction:
    """The term `clip(features @ direction + bias, *bounds)`, which is added to a face's logit.

    The field names are tensor names in checkpoints.

    Attributes:
        direction: The weights, one for each feature.
        bias: The constant term.
    """

    direction: Floats
    bias: float
    bounds: tuple[float, float] = UNBOUNDED
    """The minimum (negative) and maximum of the term."""
    normalised: bool = False
    """Whether each face's features are L2-normalized first."""

    def __call__(self, features: Floats) -> Floats:
        """Return the term [faces] for `features` [faces, width]."""
        inputs = l2_normalize(features) if self.normalised else features
        return np.clip(inputs @ self.direction + self.bias, *self.bounds)


def l2_normalize(features: Floats) -> Floats:
    """Scale each row of `features` to unit L2 norm."""
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), MIN_NORM)
