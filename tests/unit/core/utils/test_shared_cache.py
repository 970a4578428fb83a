import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

from spooflens.core.utils.shared_cache import SharedCache


class Value:
    pass


def test_slow_load_runs_once_and_blocks_only_its_own_key():
    cache, started, released = SharedCache(3), threading.Event(), threading.Event()

    def load_slowly():
        started.set()
        assert released.wait(60)
        return Value()

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(cache.get_or_load, "slow", load_slowly)
        assert started.wait(60)
        second = pool.submit(cache.get_or_load, "slow", Value)
        cache.get_or_load("other", Value)
        released.set()
        assert first.result() is second.result()


def test_eviction_frees_only_unreferenced_values():
    cache = SharedCache(2)
    pinned = cache.get_or_load("pinned", Value)
    references = [weakref.ref(cache.get_or_load(key, Value)) for key in "abac"]
    assert [reference() is not None for reference in references] == [True, False, True, True]
    assert cache.get_or_load("pinned", Value) is pinned


def test_failed_load_is_retried():
    cache, load = SharedCache(1), Mock(side_effect=[OSError, value := Value()])
    with pytest.raises(OSError):
        cache.get_or_load("key", load)
    assert cache.get_or_load("key", load) is value
