"""Opening and running ONNX Runtime sessions."""

from unittest.mock import Mock

import numpy as np
import pytest

from spooflens.core.onnx import session as sessions
from spooflens.core.onnx.graph_builder import GraphBuilder


@pytest.mark.parametrize(
    "create_replacement", [lambda: build_multiplication_graph(3), lambda: b"damaged"], ids=["replaced", "damaged"]
)
def test_output_is_unchanged_when_file_is_replaced(tmp_path, create_replacement):
    (file := tmp_path / "model.onnx").write_bytes(build_multiplication_graph(2))
    session = sessions.OnnxSession(file)
    (tmp_path / "new").write_bytes(create_replacement())
    (tmp_path / "new").replace(file)
    assert session.run({"x": np.ones(1, np.float32)})["y"] == 2


def build_multiplication_graph(factor):
    x = (graph := GraphBuilder()).add_input(np.ones(1, np.float32))
    return graph.serialize({"x": x}, {"y": x * factor})


def test_telemetry_is_disabled_before_a_session_opens(monkeypatch):
    """A mock, since real telemetry would contact Microsoft."""
    monkeypatch.setattr(sessions, "onnxruntime", runtime := Mock())
    sessions.open_session(b"")
    calls = [name for name, *_ in runtime.mock_calls]
    assert calls.index("disable_telemetry_events") < calls.index("InferenceSession")
