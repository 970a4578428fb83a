import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace

import httpx
import pytest
from starlette.testclient import TestClient

import spooflens
from spooflens.app.server.access import build_access_policy
from spooflens.app.server.api import request_body
from spooflens.app.server.api.service import ScoringService
from spooflens.app.server.auth_middleware import AuthMiddleware
from spooflens.app.services.scoring.served_models import ServedModels
from spooflens.data_catalog.storage.models import find_model, rename_model
from tests.helpers.event_loop import run_coroutine

LOCAL_ACCESS = replace(build_access_policy("127.0.0.1"), allow_local_users=True)


@pytest.fixture
def photo(face_directory):
    return (face_directory / "live/collins/0.jpg").read_bytes()


@pytest.fixture
def service(trained_workspace, monkeypatch):
    monkeypatch.setenv("SPOOFLENS_HOME", str(trained_workspace.root))
    return ScoringService(ServedModels("tiny"), queue=1)


def create_client(service, access=LOCAL_ACCESS):
    return TestClient(AuthMiddleware(service.app, access), base_url="http://127.0.0.1:7860")


def test_raw_and_multipart_requests_match_library_results(service, photo, trained_workspace):
    client, (expected,) = create_client(service), spooflens.Scorer("tiny").score(photo)
    row = {name: value for name, value in expected.as_dict().items() if name != "path"}
    expected_body = {"model": "tiny", "results": [row | {"p_live": pytest.approx(expected.p_live, abs=1e-5)}]}
    assert client.post("/v1/score", content=photo).json() == expected_body
    assert client.post("/v1/score?model=tiny", files={"file": photo}).json() == expected_body
    box = [value + 4 for value in expected.box]
    response = client.post("/v1/score", params={"box": ",".join(map(str, box))}, content=photo)
    assert response.json()["results"][0]["box"] == box
    assert "/v1/score" in client.get("/v1/openapi.json").json()["paths"]
    rename_model(trained_workspace, "tiny", "other")
    assert client.post("/v1/score", content=photo).status_code == 404
    assert client.get("/v1/models").json()["models"][-1]["name"] == "other"


def test_invalid_requests_return_status_and_error_message(service, photo, trained_workspace, monkeypatch):
    client, file = create_client(service), find_model(trained_workspace, "tiny").file
    monkeypatch.setattr(request_body, "MAX_VIDEO_BYTES", 100_000)
    responses = [
        (422, client.post("/v1/score", content=photo[:3000])),
        (422, client.post("/v1/score")),
        (400, client.post("/v1/score", files={"image": photo})),
        (400, client.post("/v1/score", files=[("file", photo), ("file", photo)])),
        (400, client.post("/v1/score?box=900,0,50,50", content=photo)),
        (404, client.post("/v1/score", params={"model": str(file)}, content=photo)),
        (413, client.post("/v1/score", content=bytes(100_001))),
        (413, client.post("/v1/score", content=iter([bytes(100_001)]))),
        (405, client.get("/v1/score")),
        (403, client.post("/v1/score", content=photo, headers={"Origin": "http://other.example"})),
        (403, client.get("/v1/models", headers={"X-Forwarded-For": "192.0.2.1"})),
        (403, create_client(service, replace(LOCAL_ACCESS, allow_local_users=False)).get("/v1/models")),
        (401, create_client(service, replace(LOCAL_ACCESS, login="ann:long enough")).get("/v1/models")),
    ]
    assert [(response.status_code, list(response.json())) for _, response in responses] == [
        (code, ["error"]) for code, _ in responses
    ]
    assert service.scheduler.request_count == 0


def test_health_reports_readiness_or_error(service, trained_workspace):
    client = create_client(service)
    assert client.get("/v1/health").status_code == 503
    service.models.warm_up()
    assert client.get("/v1/health").json() == {"status": "ok", "requests": 0}
    missing_model_service = ScoringService(ServedModels("tiny"), 1)
    rename_model(trained_workspace, "tiny", "other")
    missing_model_service.models.warm_up()
    for response in (client.get("/v1/health"), create_client(missing_model_service).get("/v1/health")):
        assert (response.status_code, "no model named" in response.json()["error"]) == (503, True)
    rename_model(trained_workspace, "other", "tiny")
    assert [each.get("/v1/health").status_code for each in (client, create_client(missing_model_service))] == [200, 200]


def test_full_queue_sets_retry_after_and_stalled_upload_times_out(service, photo, monkeypatch):
    async def iter_stalling_body():
        yield photo[:100]
        responses.append(await client.post("/v1/score", content=photo))
        await asyncio.Event().wait()

    monkeypatch.setattr(request_body, "IDLE_TIMEOUT_SECONDS", 1)
    responses, client = [], httpx.AsyncClient(transport=httpx.ASGITransport(service.app), base_url="http://localhost")
    assert run_coroutine(client.post("/v1/score", content=iter_stalling_body())).status_code == 408
    assert (responses[0].status_code, responses[0].headers["Retry-After"], service.scheduler.request_count) == (
        503,
        "1",
        0,
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_api_only_server_finishes_request_on_sigterm(trained_workspace, photo, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = find_model(trained_workspace, "tiny").file
    command = [sys.executable, "-X", "importtime", "-m", "spooflens", "serve", "--api-only", "--no-warm-up"]
    command += ["--port", str(port), "--model", model]
    environment, client = (
        os.environ | {"SPOOFLENS_HOME": str(tmp_path / "home")},
        httpx.Client(trust_env=False, timeout=120),
    )

    def wait_for(name, value):
        while client.get(f"http://127.0.0.1:{port}/v1/health").json()[name] != value:
            time.sleep(0.05)

    def iter_interrupted_body():
        yield photo[:100]
        wait_for("requests", 1)
        server.send_signal(signal.SIGTERM)
        wait_for("status", "stopping")
        time.sleep(1.5)  # longer than the graceful shutdown timeout of UI requests
        yield photo[100:]

    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
    try:
        response = client.post(server.stdout.readline().split()[-1], content=iter_interrupted_body())
        assert (response.json()["results"][0]["verdict"], server.wait(60)) == ("live", 0)
    finally:
        server.kill()
        server.communicate()
    imported = {line.split()[-1] for line in (tmp_path / "log").read_text().splitlines()}
    assert imported & {"fastapi", "gradio", "duckdb", "pandas"} == {"fastapi"}
    assert not (tmp_path / "home").exists()
