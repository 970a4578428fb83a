"""The safeguards of `GuardedAdapter`, on synthetic logits and features."""

import math

import pytest

from spooflens.core.adaptation.registry import find_method
from tests.helpers.adaptation_batches import (
    LIVE_FEATURES,
    MIXED_STREAM,
    OTHER_FEATURES,
    SPOOF_FEATURES,
    compute_guarded_scores,
    iter_batches,
)


def test_uncertain_scores_shift_toward_similar_bank_entries():
    stream = [*MIXED_STREAM, (-0.5, LIVE_FEATURES), (0.5, SPOOF_FEATURES)]
    assert compute_guarded_scores(stream)[-2:] == pytest.approx([math.log(4) - 0.5, 0.5 - math.log(4)])
    assert compute_guarded_scores(stream, bank_size=0)[-2:] == [-0.5, 0.5]


def test_single_class_window_disables_shift_toward_that_class():
    assert compute_guarded_scores([*MIXED_STREAM, *[(4, LIVE_FEATURES)] * 40, (-0.5, LIVE_FEATURES)])[-1] == -0.5
    assert compute_guarded_scores([*MIXED_STREAM, *[(-4, SPOOF_FEATURES)] * 40, (0.5, SPOOF_FEATURES)])[-1] == 0.5


def test_nan_face_does_not_affect_later_scores():
    assert compute_guarded_scores([*MIXED_STREAM, (math.nan, [math.nan] * 3), (-0.5, LIVE_FEATURES)])[
        -1
    ] == pytest.approx(math.log(4) - 0.5)


def test_camera_offset_is_corrected_only_with_both_classes():
    lenient = [(7, LIVE_FEATURES), (-0.3, SPOOF_FEATURES)] * 5 + [(0.5, SPOOF_FEATURES)]
    assert compute_guarded_scores(lenient)[-1] < 0 < compute_guarded_scores(lenient, largest_offset=0)[-1]
    attacks = [(-9, SPOOF_FEATURES), (-2, OTHER_FEATURES)] * 5 + [(-0.5, OTHER_FEATURES)]
    assert compute_guarded_scores(attacks)[-1] == -0.5


def test_bimodal_live_stream_is_not_treated_as_two_classes():
    live_only = [(5, LIVE_FEATURES), (-0.3, OTHER_FEATURES)] * 5 + [(0.5, OTHER_FEATURES)]
    assert compute_guarded_scores(live_only)[-1] == 0.5


def test_zero_bound_correction_is_not_reported_as_update():
    method = find_method("guarded", largest_offset=0)
    adapter = method.adapter(None, None, method.settings)
    updates = [adapter.step(batch).updated for batch in iter_batches([*MIXED_STREAM, *[(0.1, OTHER_FEATURES)] * 40])]
    assert (updates[0], updates[len(MIXED_STREAM)], updates[-1]) == (False, True, False)
