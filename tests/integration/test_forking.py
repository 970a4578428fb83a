"""A process that forks after it has opened an ONNX session and the catalog."""

import os
import socket
import subprocess
import sys

import httpx
import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork")

APP = """
import numpy as np
from spooflens import Workspace
from spooflens.core.onnx import session as onnx_session
from spooflens.core.onnx.graph_builder import GraphBuilder

graph, matrix = GraphBuilder(), np.ones((256, 256), np.float32)
x = graph.add_input(matrix)
session, workspace = onnx_session.OnnxSession(graph.serialize({"x": x}, {"y": x @ matrix})), Workspace()

def compute():
    total = workspace.fetch_value("SELECT sum(range) FROM range(1000000)")
    return b"%d %d" % (session.run({"x": matrix})["y"][0, 0], total)

def app(environ, start_response):
    start_response("200 OK", [])
    return [compute()]

expected = compute()
"""
FORK = """
import os, signal, sys
from preloaded import compute, expected

for uses_parent_state in (False, True):
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        sys.exit(uses_parent_state and compute() != expected)
    print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), compute() == expected, flush=True)
"""


@pytest.fixture
def process_options(tmp_path, workspace):
    (tmp_path / "preloaded.py").write_text(APP)
    environment = os.environ | {"SPOOFLENS_HOME": str(workspace.root), "OMP_NUM_THREADS": "4"}
    return {"cwd": tmp_path, "env": environment, "text": True}


def test_forked_child_exits_cleanly_and_parent_keeps_working(process_options):
    output = subprocess.check_output([sys.executable, "-c", FORK], timeout=300, **process_options)
    assert output.splitlines() == ["0 True", "0 True"]


def test_gunicorn_recycles_preloaded_workers(process_options):
    """With one request for each worker, a response arrives only after the previous worker has exited."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--preload", "--max-requests=1", "--no-control-socket"]
        command += [f"--bind=fd://{listener.fileno()}", "preloaded:app"]
        url = "http://{}:{}".format(*listener.getsockname())
        server = subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.PIPE, **process_options)
    try:
        responses = [httpx.get(url, timeout=120, trust_env=False).text for _ in range(3)]
    finally:
        server.terminate()
        log = server.communicate(timeout=120)[1]
    assert (responses, server.returncode) == (["256 499999500000"] * 3, 0)
    assert log.count("Booting worker") >= 3
    assert "[ERROR]" not in log and "[CRITICAL]" not in log, log
