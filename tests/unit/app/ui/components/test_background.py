import threading

import pytest

from spooflens.app.ui.components.background import ProgressReport, iterate_in_background
from spooflens.core.utils.cancellation import raise_if_canceled
from spooflens.core.utils.errors import CanceledError, SpooflensError

TIMEOUT_SECONDS = 60


def test_progress_is_reported_until_closing_cancels_the_work():
    canceled, test_ended = threading.Event(), threading.Event()

    def decode_video(progress):
        yield "photo"
        progress("Decoding", 3, 10)
        try:
            while not test_ended.wait(0.01):
                raise_if_canceled()
        except CanceledError:
            canceled.set()

    steps = iterate_in_background(decode_video, poll_seconds=0.01)
    try:
        assert "photo" in steps
        assert ProgressReport("Decoding", 3, 10) in steps
        assert not canceled.is_set()
        steps.close()
        assert canceled.wait(TIMEOUT_SECONDS)
    finally:
        test_ended.set()


def test_items_and_errors_reach_the_caller():
    def iter_items(progress):
        yield 1
        raise SpooflensError("unreadable")

    assert list(iterate_in_background(lambda _: (item for item in (1, 2)), TIMEOUT_SECONDS)) == [1, 2]
    steps = iterate_in_background(iter_items, TIMEOUT_SECONDS)
    assert next(steps) == 1
    with pytest.raises(SpooflensError, match="unreadable"):
        next(steps)
