import threading
import time

import pytest

from spooflens.core.utils.cancellation import cancellation_scope, raise_if_canceled
from spooflens.core.utils.errors import CanceledError
from spooflens.core.utils.parallel import map_with_prefetch


def test_set_event_cancels_only_inside_its_scope():
    event = threading.Event()
    with cancellation_scope(event):
        raise_if_canceled()
        event.set()
        with pytest.raises(CanceledError):
            raise_if_canceled()
    raise_if_canceled()


def test_outer_event_cancels_inner_scope():
    outer = threading.Event()
    outer.set()
    with cancellation_scope(outer), cancellation_scope(threading.Event()), pytest.raises(CanceledError):
        raise_if_canceled()


def test_worker_threads_inherit_the_scope():
    event = threading.Event()
    event.set()
    with cancellation_scope(event), pytest.raises(CanceledError):
        list(map_with_prefetch(lambda _: raise_if_canceled(), range(3), worker_count=2))


def test_closing_map_with_prefetch_cancels_running_items():
    started, completed = threading.Event(), []

    def run_item(index):
        if index:
            started.set()
            for _ in range(3000):
                raise_if_canceled()
                time.sleep(0.01)
        completed.append(index)

    results = map_with_prefetch(run_item, range(2), worker_count=2)
    next(results)
    assert started.wait(60)
    results.close()
    assert completed == [0]
