"""An ONNX session whose graph runs in worker processes, so that it cannot hang or exhaust this one."""

import os
import pickle
import subprocess
import sys
import threading
import time
import weakref
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from spooflens.core.onnx.session import MAX_THREADS
from spooflens.core.scoring.external_onnx import worker
from spooflens.core.scoring.external_onnx.worker import RunRequest, TensorInfo, WorkerLimits
from spooflens.core.utils.errors import SpooflensError
from spooflens.core.utils.forking import register_after_fork
from spooflens.core.utils.parallel import count_usable_cores, is_worker_thread

LIMITS = WorkerLimits()
ALLOCATION_ERRORS = ("MemoryError", "bad_alloc", "Failed to allocate")


class GraphExecutionError(SpooflensError):
    """The graph failed or exceeded a limit. The message is a clause that the caller adds the graph's name to."""


class _WorkerProcess:
    def __init__(self, content: bytes) -> None:
        # -P: a file in the current directory must not shadow a library.
        command = [sys.executable, "-P", "-c", f"from {worker.__name__} import main; main()"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self.stop = weakref.finalize(self, _stop_process, self._process, os.getpid())
        self.signature = self.send((content, LIMITS), LIMITS.load_seconds)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def send(self, request: Any, timeout: float) -> Any:
        """Return the response to `request`. The worker enforces `timeout` by exiting."""
        assert self._process.stdin and self._process.stdout
        start = time.monotonic()
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            result, error = pickle.load(self._process.stdout)
        except BaseException as interruption:
            self.stop()
            if not isinstance(interruption, EOFError | OSError | pickle.UnpicklingError):
                raise
            if time.monotonic() - start >= timeout:
                raise GraphExecutionError(f"it exceeded the time limit of {timeout:g} seconds") from None
            raise GraphExecutionError(f"its process ended with exit code {self._process.returncode}") from None
        if error is None:
            return result
        if any(marker in error for marker in ALLOCATION_ERRORS):
            self.stop()  # ONNX Runtime's arena keeps what it has allocated
            raise GraphExecutionError(
                f"it exceeded the memory limit of {LIMITS.memory_bytes >> 20} MiB beyond its weights"
            )
        raise GraphExecutionError(
            " ".join(error.split()).split(" : ", 3)[-1][:300]
        )  # ONNX Runtime puts its codes first


def _stop_process(process: subprocess.Popen[bytes], parent_pid: int) -> None:
    if os.getpid() == parent_pid:  # a forked child must leave its parent's workers running
        process.kill()
        with suppress(OSError), process:  # leaving the block closes the pipes and waits
            pass


class IsolatedSession:
    """Thread-safe. Concurrent callers get one worker each, up to one for each core.

    Args:
        content: A serialized ONNX model without external data.

    Raises:
        GraphError: ONNX Runtime cannot load it within the limits.
    """

    def __init__(self, content: bytes) -> None:
        self._content, self._core_count = content, min(count_usable_cores(), MAX_THREADS)
        self.reset_workers()
        self._idle.append(first := _WorkerProcess(content))
        self.inputs, self.outputs = ([TensorInfo(*fields) for fields in group] for group in first.signature)
        _sessions.add(self)

    def reset_workers(self) -> None:
        """Forget the workers. A forked child starts its own, since the pipes are its parent's."""
        self._idle: list[_WorkerProcess] = []
        self._callers: set[int] = set()
        self._slots = threading.Semaphore(self._core_count)

    def run(self, inputs: dict[str, NDArray], output_name: str) -> NDArray:
        """Return the output `output_name` for `inputs`.

        Raises:
            GraphError: The graph failed or exceeded a limit.
        """
        with self._slots:
            thread_count = 1 if is_worker_thread() or self._callers else self._core_count
            self._callers.add(threading.get_ident())
            try:
                process = self._acquire_worker()
                result = process.send(RunRequest(inputs, output_name, thread_count), LIMITS.run_seconds)
            finally:
                self._callers.discard(threading.get_ident())
            self._idle.append(process)
            return result

    def _acquire_worker(self) -> _WorkerProcess:
        with suppress(IndexError):
            while True:
                if (process := self._idle.pop()).is_alive:  # Ctrl+C in a REPL ends idle workers too
                    return process
        return _WorkerProcess(self._content)


_sessions: weakref.WeakSet[IsolatedSession] = weakref.WeakSet()


def _reset_inherited_sessions() -> None:
    for session in _sessions:
        session.reset_workers()


register_after_fork(_reset_inherited_sessions)
