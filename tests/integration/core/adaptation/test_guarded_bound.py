"""A property-based test of the bound on the correction of `GuardedAdapter`."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers.adaptation_batches import (
    LIVE_FEATURES,
    MIXED_STREAM,
    OTHER_FEATURES,
    SPOOF_FEATURES,
    compute_guarded_scores,
)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.floats(-6, 6), st.sampled_from([LIVE_FEATURES, SPOOF_FEATURES, OTHER_FEATURES])), max_size=25)
)
def test_logit_shift_is_bounded_on_any_stream(stream):
    for (before, _), after in zip(MIXED_STREAM + stream, compute_guarded_scores(MIXED_STREAM + stream), strict=True):
        assert abs(after - before) <= math.log(4) + 1e-5
