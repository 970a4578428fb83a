"""Progress reporting for long operations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from spooflens.core.utils.cancellation import raise_if_canceled

ProgressCallback = Callable[[str, int, int], None]
"""Is called with the stage's name, the completed units and the total units. It may raise `CanceledError`."""


def null_progress(stage: str, done: int, total: int) -> None:
    """Ignore a progress report."""


_current_progress: ContextVar[ProgressCallback] = ContextVar("progress", default=null_progress)


def report_progress(stage: str, done: int, total: int) -> None:
    """Report to the innermost `progress_scope`, from a loop far below a service, such as a video decoder's.

    Raises:
        CanceledError: The callback or an enclosing `cancellation_scope` has canceled the work.
    """
    raise_if_canceled()
    _current_progress.get()(stage, done, total)


@contextmanager
def progress_scope(progress: ProgressCallback) -> Iterator[None]:
    """Make `progress` the current callback of this thread, and of the workers that it starts.

    Args:
        progress: The callback. It cancels the work by raising `CanceledError`.
    """
    token = _current_progress.set(progress)
    try:
        yield
    finally:
        _current_progress.reset(token)
