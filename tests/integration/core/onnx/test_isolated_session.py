import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import psutil
import pytest

from spooflens.core.scoring.external_onnx import isolated_session
from spooflens.core.scoring.external_onnx.isolated_session import GraphExecutionError, IsolatedSession
from spooflens.core.scoring.external_onnx.worker import WorkerLimits

# Both graphs do as much work as their input says, so no check at load time can bound them.
LOOP_GRAPH = """count (int64 n) => (float total) {
    zero = Constant <value_float = 0.0> ()
    total = Loop (n, "", zero) <body = step (int64 i, bool go, float sum) => (bool go_on, float next) {
        one = Constant <value_float = 1.0> ()
        next = Add (sum, one)
        go_on = Identity (go)
    }>
}"""
ALLOCATION_GRAPH = """allocate (int64[1] n) => (float total) {
    zeros = ConstantOfShape (n)
    total = ReduceSum <keepdims = 0> (zeros)
}"""


def start_session(text):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')
    return IsolatedSession(model.SerializeToString())


def run_graph(session, n):
    return session.run({"n": np.array(n)}, "total").item()


def list_children():
    return set(psutil.Process().children())


def test_endless_loop_is_stopped_and_the_session_stays_usable(monkeypatch):
    monkeypatch.setattr(isolated_session, "LIMITS", WorkerLimits(run_seconds=1))
    session = start_session(LOOP_GRAPH)
    with pytest.raises(GraphExecutionError, match="time limit of 1 seconds"):
        run_graph(session, 2**62)
    assert run_graph(session, 3) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_allocation_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(isolated_session, "LIMITS", WorkerLimits(memory_bytes=128 << 20))
    session = start_session(ALLOCATION_GRAPH)
    assert run_graph(session, [1000]) == 0
    with pytest.raises(GraphExecutionError, match="memory limit of 128 MiB"):
        run_graph(session, [100_000_000])


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_keyboard_interrupt_ends_the_call_and_its_worker():
    before, session = list_children(), start_session(LOOP_GRAPH)
    interrupt = threading.Timer(0.2, signal.pthread_kill, [threading.get_ident(), signal.SIGUSR1])
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupt.start()
            run_graph(session, 2**62)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert list_children() <= before


def test_concurrent_callers_get_their_own_results_and_workers_end_with_the_session():
    before, session = list_children(), start_session(LOOP_GRAPH)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run_graph, [session] * 40, range(40))) == list(range(40))
    del session
    assert list_children() <= before


@pytest.mark.skipif(os.name == "nt", reason="needs fork")
def test_forked_child_starts_its_own_worker():
    session = start_session(LOOP_GRAPH)
    workers = list_children()

    def check_in_child():
        assert run_graph(session, 5) == 5 and list_children()

    (child := multiprocessing.get_context("fork").Process(target=check_in_child)).start()
    child.join()
    assert (child.exitcode, run_graph(session, 2)) == (0, 2)
    assert list_children() == workers
