"""ONNX Runtime sessions, without telemetry or spinning threads."""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime
from numpy.typing import NDArray
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph, InvalidProtobuf, NoSuchFile

MAX_THREADS = 8  # one face does not benefit from more
INPUT_PREFIX = "in_"  # a stage may output one of its inputs, and ONNX needs distinct names for the two
LOAD_ERRORS = (Fail, InvalidGraph, InvalidProtobuf, NoSuchFile)

Arrays = dict[str, NDArray]


def open_session(model: Path | bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """Open a CPU session for `model`, a path or a serialized model, with `threads` intra-op threads."""
    # ORT_DISABLE_TELEMETRY has no effect if the host program initialized ONNX Runtime before it imported spooflens.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised, so do not log them too
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads must not busy-wait
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxSession:
    """A session that runs on its caller's thread.

    Concurrent callers then use one core each, which gives more throughput than sharing a thread pool. With no threads
    of its own, the session also works in a forked process.
    """

    def __init__(self, model: Path | bytes) -> None:
        self._session = open_session(model)
        self.metadata = self._session.get_modelmeta().custom_metadata_map
        self._output_names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Mapping[str, NDArray]) -> Arrays:
        """Return all outputs for `inputs`, by name."""
        return dict(zip(self._output_names, self._session.run(None, inputs), strict=True))
