"""A limit on the decoded pixels that all threads hold at once."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class PixelBudget:
    """A first-in, first-out semaphore that counts pixels. An image above `max_pixels` gets exclusive access."""

    def __init__(self, max_pixels: int) -> None:
        self._max_pixels = max_pixels
        self._reset()
        if hasattr(os, "register_at_fork"):  # the threads that hold reservations do not exist in the child
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._condition = threading.Condition()
        self._held: dict[int, int] = {}
        self._waiting: deque[int] = deque()

    @contextmanager
    def acquire(self, pixel_count: int) -> Iterator[None]:
        """Wait for `pixel_count` pixels and reserve them for the block. A nested call reserves nothing more."""
        thread_id, reserved = threading.get_ident(), min(pixel_count, self._max_pixels)
        if thread_id in self._held:
            yield
            return
        with self._condition:
            self._waiting.append(thread_id)
            try:
                self._condition.wait_for(
                    lambda: self._waiting[0] == thread_id and sum(self._held.values()) + reserved <= self._max_pixels
                )
                self._held[thread_id] = reserved
            finally:
                self._waiting.remove(thread_id)
                self._condition.notify_all()
        try:
            yield
        finally:
            with self._condition:
                del self._held[thread_id]
                self._condition.notify_all()
