"""Cooperative cancellation: a caller sets an event, and long loops check it without taking it as a parameter."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from spooflens.core.utils.errors import CanceledError

_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellation_events", default=())


@contextmanager
def cancellation_scope(event: threading.Event) -> Iterator[None]:
    """Make `raise_if_canceled` raise inside the block once `event` is set.

    Scopes nest, and the event of an outer scope also cancels the inner ones. The threads of `core.utils.parallel`
    inherit the scope.

    Args:
        event: Any thread sets it to cancel the work.
    """
    token = _events.set((*_events.get(), event))
    try:
        yield
    finally:
        _events.reset(token)


def raise_if_canceled() -> None:
    """Check for cancellation. This is cheap enough for every frame, and does nothing outside a scope.

    Raises:
        CanceledError: The event of an enclosing `cancellation_scope` is set.
    """
    if any(event.is_set() for event in _events.get()):
        raise CanceledError("cancelled")
