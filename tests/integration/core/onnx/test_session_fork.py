import multiprocessing

import numpy as np
import pytest

from spooflens.core.onnx import session as sessions
from spooflens.core.onnx.graph_builder import GraphBuilder


@pytest.mark.filterwarnings("ignore:.*fork")
def test_output_is_independent_of_thread_count_and_fork():
    graph, matrix = GraphBuilder(), np.random.default_rng(0).standard_normal((512, 512), np.float32)
    x = graph.add_input(matrix)
    model = graph.serialize({"x": x}, {"y": x @ matrix})
    session = sessions.OnnxSession(model)
    outputs = [session.run({"x": matrix})["y"], *sessions.open_session(model, threads=2).run(None, {"x": matrix})]
    fork_context = multiprocessing.get_context("fork")
    queue = fork_context.Queue()
    fork_context.Process(target=lambda: queue.put(session.run({"x": matrix})["y"]), daemon=True).start()
    assert np.array_equal(*outputs) and np.array_equal(queue.get(timeout=60), outputs[0])
