"""Fit the smallest correction to a model's logits that classifies labeled faces correctly."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from spooflens.core.calibration.model_outputs import BoolArray, ModelOutputs
from spooflens.core.metrics.thresholds import eer_threshold
from spooflens.core.scoring.correction import Correction
from spooflens.core.utils.arrays import Floats

HINGE_MARGIN = 3.0  # a face with this logit margin on the correct side of the threshold has no loss


@dataclass(frozen=True)
class Regularization:
    """The regularization of `fit_correction`. The defaults suit calibration on a few captures."""

    l2_strength: float = 0.01
    bias_l2_strength: float = 0.5
    anchor_weight: float = 1.0
    """The total loss weight of the anchors. Each class of faces has a total weight of 1."""


FEW_SHOT_REGULARIZATION = Regularization()
DATASET_REGULARIZATION = Regularization(l2_strength=0.003, anchor_weight=2.5)


def fit_correction(
    outputs: ModelOutputs,
    is_live: BoolArray,
    anchors: ModelOutputs,
    sample_weights: Floats | None = None,
    anchor_is_live: BoolArray | bool = False,
    regularization: Regularization = FEW_SHOT_REGULARIZATION,
) -> Correction:
    """Fit a linear correction by minimizing a squared hinge loss with L2 regularization.

    An anchor is penalized when the correction reduces its margin. Without anchors, a fit on print attacks alone could
    move the decision boundary toward screen attacks.

    Args:
        outputs: The model's outputs for the faces.
        is_live: The label of each face.
        anchors: The model's outputs for the anchor samples.
        sample_weights: The weight of each face within its class; 0 excludes it. The default is uniform.
        anchor_is_live: The label of each anchor, or one label for all.
        regularization: The L2 strengths and the weight of the anchors.
    """
    sample_weights = np.ones(len(is_live)) if sample_weights is None else sample_weights
    sample_weights = sample_weights / np.where(is_live, sample_weights[is_live].sum(), sample_weights[~is_live].sum())
    dtype, anchor_signs = outputs.features.dtype, np.where(anchor_is_live, 1, -1)
    anchor_targets = np.minimum(anchor_signs * anchors.margins, HINGE_MARGIN)
    feature_mean = sample_weights.astype(dtype) @ outputs.features / 2
    scale = max(float(np.square(anchors.features - feature_mean).sum(axis=1).mean()) ** 0.5, 1e-6)
    terms = [
        (outputs, np.where(is_live, 1, -1), HINGE_MARGIN, sample_weights),
        (anchors, anchor_signs, anchor_targets, regularization.anchor_weight / len(anchors.margins)),
    ]
    penalties = np.append(np.full(len(feature_mean), regularization.l2_strength), regularization.bias_l2_strength)

    def build_correction(parameters: Floats) -> Correction:
        direction = (parameters[:-1] / scale).astype(dtype)
        return Correction(direction, float(parameters[-1] - feature_mean @ direction))

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        loss, gradient = penalties @ parameters**2, 2 * penalties * parameters
        for term_outputs, signs, targets, term_weights in terms:
            violations = np.maximum(targets - signs * term_outputs.apply_correction(build_correction(parameters)), 0)
            residuals = 2 * term_weights * signs * violations
            loss += (term_weights * violations**2).sum()
            feature_gradient = residuals.astype(dtype) @ term_outputs.features - residuals.sum() * feature_mean
            gradient -= np.append(feature_gradient / scale, residuals.sum())
        return float(loss), gradient

    return build_correction(
        minimize(compute_loss_and_gradient, np.zeros(len(penalties)), jac=True, method="L-BFGS-B").x
    )


def fit_logit_shift(logits: Floats, is_live: BoolArray) -> Correction:
    """Fit a constant shift, for a model that exposes no features.

    If the classes overlap, the boundary moves to the equal-error point. Otherwise it moves into the gap between them by
    the smallest distance that leaves a margin.
    """
    live, spoof = logits[is_live], logits[~is_live]
    margin = min((live.min() - spoof.max()) / 2, HINGE_MARGIN)
    boundary = (
        np.clip(0, spoof.max() + margin, live.min() - margin) if margin > 0 else eer_threshold(live=live, spoof=spoof)
    )
    return Correction(np.empty(0), -float(boundary))
