import math

import pytest

from spooflens.core.adaptation.adaptation_session import AdaptationSession
from spooflens.core.adaptation.registry import find_method
from spooflens.core.utils.errors import SpooflensError
from tests.helpers.adaptation_batches import LIVE_FEATURES, OTHER_FEATURES, SPOOF_FEATURES, iter_batches

UNCERTAIN_STREAM = [
    (6, LIVE_FEATURES),
    (-6, SPOOF_FEATURES),
    (0.5, OTHER_FEATURES),
    (0.6, OTHER_FEATURES),
    (math.nan, [math.nan] * 3),
]


def create_session_after_one_batch(stream, label_budget):
    session, (first, second) = (
        AdaptationSession(None, None, [find_method("none")], label_budget),
        iter_batches(stream * 2, len(stream)),
    )
    session.step(first)
    return session, lambda: session.step(second)["none"].log_odds.tolist()


def test_one_query_corrects_similar_uncertain_faces():
    session, score_next_batch = create_session_after_one_batch(UNCERTAIN_STREAM, 5)
    assert session.get_query_position() == 2
    session.set_user_label(2, "spoof", was_queried=True)
    assert (session.get_query_position(), session.remaining_queries) == (None, 4)
    live, spoof, *others, _ = score_next_batch()
    assert live > 3 and spoof < -3 and max(others) < 0


def test_confident_faces_are_queried_only_at_end_of_stream():
    session, _ = create_session_after_one_batch(UNCERTAIN_STREAM[:2], 2)
    assert session.get_query_position() is session.get_query_position(remaining_steps=3) is None
    assert session.get_query_position(remaining_steps=2) is not None


def test_label_budget_is_reserved_while_labels_have_one_class():
    session, _ = create_session_after_one_batch(
        [(0.1, features) for features in (LIVE_FEATURES, SPOOF_FEATURES, OTHER_FEATURES)], 5
    )
    for position in (0, 1):
        session.set_user_label(position, "spoof", was_queried=True)
    assert (session.get_query_position(remaining_steps=30), session.get_query_position()) == (None, 2)


def test_single_label_has_bounded_effect_and_can_be_removed():
    session, score_next_batch = create_session_after_one_batch(UNCERTAIN_STREAM[:4], 0)
    session.set_user_label(1, "live")
    assert -6 < score_next_batch()[1] < -1
    session.set_user_label(1, None)
    assert score_next_batch() == pytest.approx([6, -6, 0.5, 0.6])


@pytest.mark.parametrize("position", [4, 9])
def test_set_user_label_rejects_unscored_or_unknown_position(position):
    with pytest.raises(SpooflensError, match="newest batch"):
        create_session_after_one_batch(UNCERTAIN_STREAM, 0)[0].set_user_label(position, "live")


def test_decline_query_consumes_budget_and_skips_batch():
    session, score_next_batch = create_session_after_one_batch(UNCERTAIN_STREAM, 2)
    for remaining_queries in (1, 0):
        assert session.get_query_position(remaining_steps=1) is not None
        session.decline_query()
        assert (session.get_query_position(remaining_steps=1), session.remaining_queries) == (None, remaining_queries)
        score_next_batch()
    assert session.get_query_position(remaining_steps=1) is None
