"""Fitting and cross-validation, on synthetic model outputs."""

import numpy as np
import pytest
from scipy.special import logit

from spooflens.core.calibration.anchor_samples import NO_SOURCE_ROW, AnchorSet
from spooflens.core.calibration.calibrator import Calibrator, assign_stratified_folds
from spooflens.core.calibration.correction_fit import DATASET_REGULARIZATION
from spooflens.core.calibration.model_outputs import ModelOutputs
from spooflens.core.evaluation.holdout import NO_FOLD


def build_anchor(features, margin, is_live):
    outputs = ModelOutputs(np.array([features], float), np.array([margin]))
    return AnchorSet(outputs, np.array([is_live]), np.array([NO_SOURCE_ROW]))


def fit_dataset_correction(outputs, anchors, train_mask=None, balance_groups=None):
    """Fit 12 faces, alternately live and spoof, with the options that `improve` uses."""
    is_live = np.arange(12) % 2 == 0
    options = {"balance_groups": balance_groups, "regularization": DATASET_REGULARIZATION, "limit_increase": True}
    return Calibrator(outputs, is_live, anchors, **options).fit(
        np.ones(12, bool) if train_mask is None else train_mask
    )[0]


def build_constant_feature_calibrator(logits, is_live, sample_indices=None, max_apcer=None):
    """All features are equal, so a correction can only shift all logits by a constant."""
    outputs = ModelOutputs(np.zeros((len(logits), 1)), np.array(logits, float))
    anchors = build_anchor([0], -9.0, False)
    return Calibrator(outputs, np.array(is_live), anchors, sample_indices=sample_indices, max_apcer=max_apcer)


def test_cross_validation_refits_threshold_for_each_fold():
    """One attack raises the threshold above its own score, so it is accepted in the fold that excludes it."""
    calibrator = build_constant_feature_calibrator([15, 15, 15, -9, -9, 2], [True] * 3 + [False] * 3, max_apcer=0)
    correction, threshold = calibrator.fit(np.ones(6, bool))
    assert (calibrator.outputs.apply_correction(correction) >= logit(threshold)).tolist() == [True] * 3 + [False] * 3
    assert (calibrator.cross_validate(assign_stratified_folds(calibrator.is_live)) >= 0).tolist() == [
        True,
        True,
        True,
        False,
        False,
        True,
    ]


def test_video_is_scored_by_worst_window():
    calibrator = build_constant_feature_calibrator(
        [9, 9, 9, 9, 9, -9, -9, 9, -9, -9], [True, True, False, False], [0] * 7 + [1, 2, 3]
    )
    assert (calibrator.cross_validate(assign_stratified_folds(calibrator.is_live)) >= 0).tolist() == [
        False,
        True,
        False,
        False,
    ]


def test_stratified_folds_need_two_samples_per_class():
    is_live = np.array([True, False, True, False, True])
    assert assign_stratified_folds(is_live, np.arange(5) < 4).tolist() == [1, 1, 2, 2, NO_FOLD]
    assert set(assign_stratified_folds(is_live, np.arange(5) < 3)) == {NO_FOLD}


def test_fit_ignores_held_out_faces_and_their_anchors():
    rng, train_mask = np.random.default_rng(0), np.arange(12) < 8
    features, anchor_features = rng.normal(size=(12, 5)), rng.normal(size=(2, 5))

    def fit_direction():
        anchors = AnchorSet(ModelOutputs(anchor_features, np.zeros(2)), np.zeros(2, bool), np.array([0, 10]))
        return fit_dataset_correction(ModelOutputs(features, np.zeros(12)), anchors, train_mask).direction

    first = fit_direction()
    features[8:], anchor_features[1] = 9, 9
    assert np.abs(first).max() > 0.1 and fit_direction() == pytest.approx(first)


def test_balance_groups_increase_weight_of_small_group():
    """Only the first face, which is a group of its own, is misclassified."""
    outputs = ModelOutputs(np.zeros((12, 1)), np.array([-2.0, -9] + [9, -9] * 5))
    anchors, groups = build_anchor([0], -9.0, False), np.array([0, 1] + [2, 1] * 5)
    assert (
        fit_dataset_correction(outputs, anchors, balance_groups=groups).bias
        > fit_dataset_correction(outputs, anchors).bias
        > 0
    )


@pytest.mark.parametrize(("live", "expected_increase"), [(1.5, False), (-1, True)])
def test_logits_increase_only_if_live_margin_is_violated(live, expected_increase):
    outputs = ModelOutputs(np.array([[1.0], [-1]] * 6), np.array([live, 1.0] * 6))
    correction = fit_dataset_correction(outputs, build_anchor([-1], -9.0, False))
    assert (outputs.apply_correction(correction) > 0).tolist() == [True, False] * 6
    assert (correction(np.array([[5.0]])) > 0) == expected_increase


def test_generic_anchor_keeps_its_verdict():
    outputs = ModelOutputs(np.array([[1.0, 0], [-1, 0]] * 6), np.array([4.0, 2] * 6))
    for is_live in (True, False):
        anchor = build_anchor([-1, 1], 2.0, is_live)
        assert (anchor.outputs.apply_correction(fit_dataset_correction(outputs, anchor)) > 0) == is_live
