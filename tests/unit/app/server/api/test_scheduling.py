"""The service on a loopback socket, with a fake pipeline whose videos run until they are released or canceled."""

import io
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import httpx
import pytest
import uvicorn
from PIL import Image

from spooflens.app.server.api import request_body, runner, scheduling
from spooflens.app.server.api.service import ScoringService
from spooflens.app.server.sockets import create_listener
from spooflens.core.scoring.results import Result, ScoredFile
from spooflens.core.utils.cancellation import raise_if_canceled

VIDEO = b"any bytes that are no image go to the video reader"
CORE_COUNT, QUEUE_SIZE, VIDEO_QUEUE_SIZE = 2, 8, 6


class FakeModels:
    default = "fast"

    def __init__(self):
        self.released, self.started_videos, self.started_loads = threading.Event(), [], []

    def warm_up(self):
        pass

    def load_pipeline(self, name):
        if name == "slow":
            self.started_loads.append(name)
            self.released.wait()
        return self

    def score(self, file, box):
        file.seek(0)
        if file.read() == VIDEO:
            self.started_videos.append(file)
            while not self.released.wait(0.01):
                raise_if_canceled()
        return ScoredFile([Result("", "no_face")])


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition did not hold within 60 seconds"
        time.sleep(0.01)


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(scheduling, "count_usable_cores", lambda: CORE_COUNT)
    service, photo = ScoringService(FakeModels(), QUEUE_SIZE), io.BytesIO()
    Image.new("RGB", (8, 8)).save(photo, "PNG")
    config = uvicorn.Config(service.app, ws="none", log_config=None, timeout_graceful_shutdown=1)
    server = runner._GracefulServer(config, service, "")
    with create_listener("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as pool, ExitStack() as connections:
        address, serving = listener.getsockname(), pool.submit(server.run, [listener])

        def send_request(body, query="", content_length=None):
            connection = connections.enter_context(socket.create_connection(address, timeout=60))
            head = f"POST /v1/score{query} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {content_length or len(body)}"
            connection.sendall(head.encode() + b"\r\n\r\n" + body)
            return connection

        def post(body):
            return httpx.post("http://{}:{}/v1/score".format(*address), content=body, timeout=60, trust_env=False)

        yield SimpleNamespace(
            **vars(service),
            photo=photo.getvalue(),
            send_request=send_request,
            post=post,
            server=server,
            serving=serving,
        )
        service.models.released.set()
        server.should_exit = True


def read_status(connection):
    return int(connection.recv(4096).split()[1])


def test_videos_leave_workers_and_queue_slots_for_images(api):
    connections = [api.send_request(VIDEO) for _ in range(VIDEO_QUEUE_SIZE)]
    wait_until(lambda: api.scheduler._videos.size == VIDEO_QUEUE_SIZE)
    refused = api.post(VIDEO)
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert api.post(api.photo).status_code == 200
    assert len(api.models.started_videos) == CORE_COUNT
    api.models.released.set()
    assert set(map(read_status, connections)) == {200}


def test_disconnect_cancels_waiting_and_running_videos(api, caplog):
    running_connections = [api.send_request(VIDEO) for _ in range(CORE_COUNT)]
    wait_until(lambda: len(api.models.started_videos) == CORE_COUNT)
    with api.send_request(VIDEO):
        wait_until(lambda: api.scheduler._videos.size == CORE_COUNT + 1)
    wait_until(lambda: api.scheduler.request_count == CORE_COUNT)
    for connection in running_connections:
        connection.close()
    wait_until(lambda: api.scheduler.request_count == 0)
    assert [file.closed for file in api.models.started_videos] == [True] * CORE_COUNT
    assert not caplog.records


def test_loading_model_does_not_block_other_models(api):
    for _ in range(QUEUE_SIZE - 1):
        api.send_request(api.photo, "?model=slow")
    wait_until(lambda: len(api.models.started_loads) == QUEUE_SIZE - 1)
    assert api.post(api.photo).status_code == 200


def test_shutdown_refuses_unfinished_upload_and_finishes_received_request(api, monkeypatch):
    monkeypatch.setattr(scheduling, "SHUTDOWN_UPLOAD_SECONDS", 0.1)
    unfinished, received = api.send_request(b"x", content_length=1000), api.send_request(VIDEO)
    wait_until(lambda: api.scheduler.request_count == 2 and api.models.started_videos)
    api.server.should_exit = True
    assert read_status(unfinished) == 503
    assert api.post(api.photo).json() == {"error": "the server is stopping; try again"}
    api.models.released.set()
    assert read_status(received) == 200
    api.serving.result(60)


def test_trickling_upload_times_out(api, monkeypatch):
    monkeypatch.setattr(request_body, "monotonic", count(step=request_body.IDLE_TIMEOUT_SECONDS + 1).__next__)
    response = api.post(b"x")
    assert (response.status_code, response.json()) == (
        408,
        {"error": "the upload is slower than 1024 bytes per second"},
    )
