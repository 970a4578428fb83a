"""A cache of objects that are slow to load and are shared between threads."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from spooflens.core.utils.forking import register_after_fork

Value = TypeVar("Value")


class SharedCache(Generic[Value]):
    """An LRU cache that loads each key once, without blocking the other keys.

    An evicted value is still found while any caller holds a reference to it, so holding one pins it.

    Args:
        max_size: How many values the cache itself keeps alive. They must support weak references.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._recent: OrderedDict[Hashable, Value] = OrderedDict()
        self._alive: WeakValueDictionary[Hashable, Value] = WeakValueDictionary()
        self._reset_locks()
        register_after_fork(self._reset_locks)  # a thread that holds one does not exist in the child

    def _reset_locks(self) -> None:
        self._lock = threading.Lock()
        self._key_locks: WeakValueDictionary[Hashable, threading.Lock] = WeakValueDictionary()

    def get_or_load(self, key: Hashable, load: Callable[[], Value]) -> Value:
        """Return the value of `key`, calling `load` if there is none. An exception from `load` is not cached."""
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            if (value := self._alive.get(key)) is None:
                value = load()
            with self._lock:
                self._alive[key] = self._recent[key] = value
                self._recent.move_to_end(key)
                if len(self._recent) > self._max_size:
                    self._recent.popitem(last=False)
        return value
