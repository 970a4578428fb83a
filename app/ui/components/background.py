"""Runs long work for a generator event, which can report progress and be canceled only where it yields."""

import threading
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple, TypeVar

from spooflens.core.utils.cancellation import cancellation_scope
from spooflens.core.utils.progress import ProgressCallback

POLL_SECONDS = 0.7

Item = TypeVar("Item")


class ProgressReport(NamedTuple):
    """The arguments of a `ProgressCallback`."""

    stage: str = ""
    done: int = 0
    total: int = 0


def iterate_in_background(
    create_generator: Callable[[ProgressCallback], Generator[Item, None, None]], poll_seconds: float = POLL_SECONDS
) -> Generator[Item | ProgressReport, None, None]:
    """Run a generator in another thread. Closing the result cancels it through `cancellation_scope`.

    Args:
        create_generator: Creates the generator from a progress callback.
        poll_seconds: The interval between reports.

    Yields:
        The generator's items and, while the next one is not ready, its latest progress.
    """
    canceled, report = threading.Event(), ProgressReport()

    def record_progress(stage: str, done: int, total: int) -> None:
        nonlocal report
        report = ProgressReport(stage, done, total)

    def get_next_item() -> Item:
        with cancellation_scope(canceled):
            return next(items)

    items, executor = create_generator(record_progress), ThreadPoolExecutor(1)
    try:
        while True:
            report = ProgressReport()
            future = executor.submit(get_next_item)
            while not wait([future], poll_seconds).done:
                yield report
            if isinstance(future.exception(), StopIteration):
                return
            yield future.result()
    finally:
        canceled.set()
        executor.submit(items.close)
        executor.shutdown(wait=False)
