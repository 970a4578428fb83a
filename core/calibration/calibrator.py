"""Fit and cross-validate a correction to a trained model. `calibrate` and `train --from` both use this."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from spooflens.core.calibration.anchor_samples import AnchorSet
from spooflens.core.calibration.correction_fit import (
    FEW_SHOT_REGULARIZATION,
    Regularization,
    fit_correction,
    fit_logit_shift,
)
from spooflens.core.calibration.model_outputs import BoolArray, ModelOutputs
from spooflens.core.evaluation.holdout import NO_FOLD
from spooflens.core.metrics.temporal_pooling import pool_videos
from spooflens.core.metrics.thresholds import compute_apcer_threshold
from spooflens.core.scoring.correction import UNBOUNDED, Correction
from spooflens.core.utils.arrays import Floats
from spooflens.core.utils.progress import ProgressCallback, null_progress

FOLD_COUNT = 5
MAX_THRESHOLD = 1 - 1e-12
MIN_LIVE_MARGIN = 1.0  # logits above the threshold
LOGIT_INCREASE_FACTOR = 2.0  # headroom for unseen live faces that score lower than any training face

IntArray = NDArray[np.int_]


def assign_stratified_folds(is_live: BoolArray, mask: BoolArray | bool = True) -> IntArray:
    """Assign the samples in `mask` to `FOLD_COUNT` folds, round-robin within each class.

    Other samples get `NO_FOLD`, and so do all samples if a class has fewer than two.
    """
    live, spoof = is_live & mask, ~is_live & mask
    if min(live.sum(), spoof.sum()) < 2:
        return np.full(len(is_live), NO_FOLD)
    return np.where(mask, np.where(live, live.cumsum(), spoof.cumsum()) % FOLD_COUNT, NO_FOLD)


@dataclass(frozen=True)
class Calibrator:
    """Fits a correction on any subset of the samples. A sample is one face, or the pooled faces of one video.

    Attributes:
        outputs: The model's outputs, with one row for each face.
        is_live: The label of each sample.
        anchors: The anchor samples. None fits only a constant shift, for a model that exposes no features.
        threshold: The model's threshold.
        sample_indices: The sample of each face, counting up from 0. None makes each face its own sample.
        balance_groups: A group number for each face. The groups of a class get equal total weight, so that a large
            domain does not dominate a small one. None weights the faces of a class equally.
        regularization: The L2 strengths and the weight of the anchors.
        limit_increase: Bound the increase of any logit by what the live training faces need. If all of them reach
            `MIN_LIVE_MARGIN`, no attack's score can increase.
        max_apcer: Raise the threshold until at most this fraction of the attacks is accepted.
    """

    outputs: ModelOutputs
    is_live: BoolArray
    anchors: AnchorSet | None = None
    threshold: float = 0.5
    sample_indices: IntArray | None = None
    balance_groups: IntArray | None = None
    regularization: Regularization = FEW_SHOT_REGULARIZATION
    limit_increase: bool = False
    max_apcer: float | None = None

    def compute_margins(self, correction: Correction | None = None) -> Floats:
        """Return each sample's `logit - logit(threshold)`, with `correction` applied if one is given."""
        margins = self.outputs.margins if correction is None else self.outputs.apply_correction(correction)
        return margins if self.sample_indices is None else pool_videos(margins, self.sample_indices)

    def count_faces(self, sample_mask: BoolArray) -> int:
        """Return the number of faces in the samples of `sample_mask`."""
        return int(self._expand_to_faces(sample_mask).sum())

    def fit(self, train_mask: BoolArray) -> tuple[Correction, float]:
        """Return the correction and the threshold that are fitted on the samples in `train_mask`."""
        correction = self._fit_correction(train_mask)
        return correction, self._select_threshold(correction, train_mask)

    def cross_validate(self, fold_ids: IntArray, progress: ProgressCallback = null_progress) -> Floats:
        """Return each sample's margin under a correction and a threshold that were fitted without its fold.

        Args:
            fold_ids: The fold of each sample. A sample with `NO_FOLD` is in every fit, and its margin is NaN.
            progress: Called before each fit.
        """
        logits, thresholds = self._predict_out_of_fold(fold_ids, np.ones_like(self.is_live), progress)
        return logits - logit(thresholds)

    def _predict_out_of_fold(
        self, fold_ids: IntArray, train_mask: BoolArray, progress: ProgressCallback = null_progress
    ) -> tuple[Floats, Floats]:
        """Return each sample's logit and threshold from a fit on `train_mask` without its fold, or NaN."""
        logits, thresholds = np.full((2, len(fold_ids)), np.nan)
        folds = np.unique(fold_ids[fold_ids != NO_FOLD])
        for completed_count, fold in enumerate(folds):
            progress("Fitting", completed_count, len(folds) + 1)  # the final fit follows the folds
            test_mask = fold_ids == fold
            correction, thresholds[test_mask] = self.fit(train_mask & ~test_mask)
            logits[test_mask] = self._compute_logits(correction)[test_mask]
        return logits, thresholds

    def _expand_to_faces(self, sample_values: BoolArray) -> BoolArray:
        return sample_values if self.sample_indices is None else sample_values[self.sample_indices]

    def _compute_logits(self, correction: Correction) -> Floats:
        return self.compute_margins(correction) + logit(self.threshold)

    def _fit_correction(self, train_mask: BoolArray) -> Correction:
        if self.anchors is None:
            return fit_logit_shift(self.compute_margins()[train_mask], self.is_live[train_mask])
        face_mask, is_live = self._expand_to_faces(train_mask), self._expand_to_faces(self.is_live)
        weights = face_mask.astype(float)
        if self.balance_groups is not None:
            groups = self.balance_groups[face_mask]
            weights[face_mask] /= np.bincount(groups)[groups]
        anchors = self.anchors.select(face_mask)
        correction = fit_correction(
            self.outputs, is_live, anchors.outputs, weights, anchors.is_live, self.regularization
        )
        if not self.limit_increase:
            return correction
        violation = max(MIN_LIVE_MARGIN - float(self.outputs.margins[face_mask & is_live].min()), 0)
        return replace(correction, bounds=(UNBOUNDED[0], LOGIT_INCREASE_FACTOR * violation))

    def _select_threshold(self, correction: Correction, train_mask: BoolArray) -> float:
        """Meet `max_apcer` both in and out of fold. Few samples are weak evidence, so the threshold only rises."""
        if self.max_apcer is None:
            return self.threshold
        train_logits, fold_ids = self._compute_logits(correction), assign_stratified_folds(self.is_live, train_mask)
        logits, _ = replace(self, max_apcer=None)._predict_out_of_fold(fold_ids, train_mask)
        logits = np.where(fold_ids == NO_FOLD, train_logits, logits)
        live = expit(logits[train_mask & self.is_live])
        spoof = expit(np.maximum(train_logits, logits)[train_mask & ~self.is_live])
        if np.mean(spoof >= self.threshold) <= self.max_apcer:
            return self.threshold
        return min(compute_apcer_threshold(live=live, spoof=spoof, max_apcer=self.max_apcer), MAX_THRESHOLD)
