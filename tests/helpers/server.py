"""A real server, for benchmarks and tests."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


class RunningServer(NamedTuple):
    url: str
    pid: int
    token: str


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def run_server(home: Path, port: int | None = None) -> Iterator[RunningServer]:
    command = [sys.executable, "-m", "spooflens", "serve", "--port", str(port or find_free_port())]
    variables = os.environ | {"SPOOFLENS_HOME": str(home)}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, _, token = process.stdout.readline().split()[-1].partition("/?token=")
            yield RunningServer(url, process.pid, token)
        finally:
            process.terminate()
