"""The child process that runs an external ONNX graph, under limits on time and memory.

ONNX Runtime has no memory limit and cannot be interrupted inside an operator, and a graph of a few hundred bytes can
loop forever or allocate terabytes. Requests and responses are pickles on the standard streams.
"""

import faulthandler
import pickle
import signal
import sys
from functools import cache, partial
from typing import Any, NamedTuple

import psutil
from numpy.typing import NDArray

from spooflens.core.onnx.session import open_session


class WorkerLimits(NamedTuple):
    """The time and memory limits of a worker process."""

    load_seconds: float = 60
    run_seconds: float = 15
    """For one call of the graph, which is one face unless the graph has a fixed batch size."""
    memory_bytes: int = 2 << 30
    """In addition to `WEIGHT_COPIES` times the graph's size."""


WEIGHT_COPIES = 6  # two sessions, each with the parsed, the folded and the packed weights
MAX_OUTPUT_BYTES = 16 << 20


class TensorInfo(NamedTuple):
    """A graph's input or output, as `onnxruntime.NodeArg` describes it."""

    name: str
    type: str
    shape: list[Any]


class RunRequest(NamedTuple):
    """One call of the graph."""

    inputs: dict[str, NDArray]
    output_name: str
    thread_count: int


def _limit_memory(extra_bytes: int) -> None:
    if sys.platform == "linux":  # other platforms do not enforce this limit
        import resource

        limit = psutil.Process().memory_info().data + extra_bytes
        current, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if current == resource.RLIM_INFINITY or current > limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def _serve_requests() -> None:
    """The first request is the graph, and each later one a `RunRequest`. A response is a result and an error."""
    content, limits = pickle.load(sys.stdin.buffer)
    _limit_memory(limits.memory_bytes + WEIGHT_COPIES * len(content))
    get_session = cache(partial(open_session, content))
    request: RunRequest | None = None
    while True:
        try:
            # This watchdog is a native thread, so it also ends a worker whose parent was killed.
            faulthandler.dump_traceback_later(limits.load_seconds, exit=True)
            session = get_session(request.thread_count if request else 1)
            faulthandler.dump_traceback_later(limits.run_seconds, exit=True)
            if request:
                (result,) = session.run([request.output_name], request.inputs)
                if result.nbytes > MAX_OUTPUT_BYTES:  # the parent has no memory limit
                    raise ValueError(f"its output {request.output_name!r} exceeds {MAX_OUTPUT_BYTES >> 20} MiB")
            else:
                groups = session.get_inputs(), session.get_outputs()
                result = [[(node_arg.name, node_arg.type, node_arg.shape) for node_arg in group] for group in groups]
            response = pickle.dumps((result, None))
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            response = pickle.dumps((None, f"{type(error).__name__}: {error}"))
        faulthandler.cancel_dump_traceback_later()
        sys.stdout.buffer.write(response)
        sys.stdout.buffer.flush()
        request = pickle.load(sys.stdin.buffer)


def main() -> None:
    """Serve until the parent closes the pipe. Ctrl+C ends the process at once, even inside native code."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        _serve_requests()
    except EOFError:
        return
