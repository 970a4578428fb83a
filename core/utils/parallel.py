"""Ordered, cancelable parallel maps over threads, with the cores divided between the workers."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar

import psutil
from threadpoolctl import threadpool_limits

from spooflens.core.utils.cancellation import cancellation_scope, raise_if_canceled
from spooflens.core.utils.cpu_quota import read_cpu_quota

MAX_WORKERS = 8  # bounds memory, since each worker holds decoded images

Item = TypeVar("Item")
Output = TypeVar("Output")

THREAD_INITIALIZERS: list[Callable[[], object]] = []
"""Callbacks that run in each new worker thread, before its OpenMP limit is set."""

_thread = threading.local()


def is_worker_thread() -> bool:
    """Return whether this thread is a worker of `map_in_parallel`, in which case the other cores are busy."""
    return hasattr(_thread, "cores")


def count_usable_cores() -> int:
    """Count the physical cores available to this process, capped by its CPU quota. OMP_NUM_THREADS overrides it."""
    if (requested := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(requested):
        return int(requested)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed, read_cpu_quota() or allowed)


def export_cpu_quota() -> None:
    """Under a CPU quota, set OMP_NUM_THREADS for the libraries that load later and for child processes.

    PyTorch, OpenBLAS and Arrow otherwise start a thread for each core of the host.
    """
    if read_cpu_quota():
        os.environ.setdefault("OMP_NUM_THREADS", str(count_usable_cores()))


def map_in_parallel(function: Callable[[Item], Output], items: Iterable[Item]) -> Generator[Output, None, None]:
    """Map `function` over `items` on all cores, and yield the results in order.

    Decoding and small networks use one core at most, so one item per core is faster than one item on all cores.
    """
    core_count = count_usable_cores()
    worker_count = min(core_count, MAX_WORKERS)
    return map_with_prefetch(function, items, worker_count, partial(_limit_thread_cores, core_count // worker_count))


def map_with_prefetch(
    function: Callable[[Item], Output],
    items: Iterable[Item],
    worker_count: int,
    initializer: Callable[[], None] | None = None,
) -> Generator[Output, None, None]:
    """Map `function` over `items` in a thread pool, and yield the results in order.

    Closing the generator, or an exception in it, cancels the running items and waits for them.

    Args:
        function: Runs in the caller's cancellation and progress scopes.
        items: Is consumed lazily.
        worker_count: The number of threads, and of items that are computed ahead of the caller.
        initializer: Runs once in each thread.
    """
    pending: deque[Future[Output]] = deque()
    closed = threading.Event()

    def run_item(item: Item) -> Output:
        with cancellation_scope(closed):
            raise_if_canceled()
            return function(item)

    with ThreadPoolExecutor(worker_count, initializer=initializer) as pool:
        try:
            for item in items:
                pending.append(pool.submit(copy_context().run, run_item, item))
                if len(pending) > worker_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            closed.set()


def _limit_thread_cores(core_count: int) -> None:
    """Limit OpenMP in this thread only. `torch.set_num_threads` would also limit every thread that starts later."""
    _thread.cores = core_count
    for initializer in THREAD_INITIALIZERS:
        initializer()
    threadpool_limits(core_count, user_api="openmp")
