"""The optimization of a correction."""

import numpy as np
import pytest

from spooflens.core.calibration.correction_fit import fit_correction, fit_logit_shift
from spooflens.core.calibration.model_outputs import ModelOutputs


def test_anchors_keep_unseen_attack_type_rejected():
    """The live features resemble the screens', so an unanchored correction would accept the screens."""
    live, prints, screens = np.array([[1.0, 1, 0], [-1, 0, 0], [1, 1, 1]])
    outputs = ModelOutputs(np.stack([live, prints]), np.array([-2.0, -9]))
    unseen = ModelOutputs(screens[None], np.array([-3.0]))
    is_live = np.array([True, False])
    anchored = fit_correction(outputs, is_live, unseen)
    unanchored = fit_correction(outputs, is_live, outputs[~is_live])
    assert unseen.apply_correction(unanchored) > 0 > unseen.apply_correction(anchored)
    assert (outputs.apply_correction(anchored) > 0).tolist() == [True, False]


def test_correction_is_zero_beyond_hinge_margin():
    outputs = ModelOutputs(np.eye(2), np.array([6.0, -6]))
    assert outputs.apply_correction(
        fit_correction(outputs, np.array([True, False]), outputs[np.array([1])])
    ).tolist() == [6, -6]


@pytest.mark.parametrize(
    ("logits", "boundary"), [([9, 8, -5, -9], 0), ([-4, -6, -8, -9], -7), ([30, 29, 9, 5], 12), ([9, 5, 6, 2], 5.5)]
)
def test_fit_logit_shift_is_minimal(logits, boundary):
    assert fit_logit_shift(np.array(logits, float), np.array([True, True, False, False])).bias == -boundary
