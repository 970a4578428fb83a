"""A real server on loopback: file access, authentication, concurrent sessions and cleanup at exit."""

import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from gradio_client import Client, handle_file
from playwright.sync_api import expect

import spooflens
from benchmarks.timing.concurrent_sessions import BrowserSession, run_round
from spooflens.app.services.datasets.import_dataset import import_dataset
from spooflens.data_catalog.runs.records import list_runs
from tests.helpers.server import find_free_port


def build_file_data(path):
    return {"path": str(path), "meta": {"_type": "gradio.FileData"}}


def test_server_rejects_files_outside_upload_directory(server_url, served_workspace):
    with (
        httpx.Client(base_url=server_url, trust_env=False, timeout=90) as client,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        other.setblocking(False)
        for path in (
            served_workspace.catalog_path,
            Path(__file__).resolve(),
            f"http://127.0.0.1:{other.getsockname()[1]}/a",
        ):
            assert client.get(f"/gradio_api/file={path}").status_code == 403
            assert (
                client.post("/gradio_api/call/score", json={"data": [build_file_data(path), "tiny"]}).status_code == 403
            )
        with pytest.raises(BlockingIOError):
            other.accept()
        for route in ("static", "assets", "svelte"):
            assert client.get(f"/{route}/{'..%2F' * 12}{served_workspace.catalog_path}").status_code in (403, 404)
        assert client.get("/", headers={"host": "other.example"}).status_code == 403
        assert client.get("/config", headers={"origin": "http://other.example"}).status_code == 403
        assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
        assert client.get("/config").json()["analytics_enabled"] is False


def test_token_url_authenticates_proxied_browser(browser, server_process):
    with browser.new_context(extra_http_headers={"x-forwarded-for": "127.0.0.1"}) as context:
        page = context.new_page()
        assert page.goto(server_process.url).status == 403
        page.goto(f"{server_process.url}/?token={server_process.token}", timeout=90_000)
        expect(page.locator("#score-files")).to_be_visible()
        assert server_process.token not in page.url


def test_server_and_concurrent_commands_share_workspace(
    server_url, served_workspace, run_cli, face_directory, tmp_path
):
    (scores := tmp_path / "scores.csv").write_text("label,p_live\nlive,0.9\nspoof,0.2\n")
    commands = [("evaluate", "--scores", scores)] * 2 + [("query", "FROM runs"), ("datasets",)]
    client, image = Client(server_url, analytics_enabled=False), handle_file(next(face_directory.glob("live/*/0.jpg")))
    before = len(list_runs(served_workspace, "evaluate"))
    with ThreadPoolExecutor(4) as pool:
        running = [pool.submit(run_cli, served_workspace, *arguments) for arguments in commands]
        while not all(future.done() for future in running):
            assert client.predict(image, "tiny", api_name="/score")[0]["status"] == "ok"
    client.close()
    assert all(future.result().stdout for future in running)
    assert len(list_runs(served_workspace, "evaluate")) == before + 2


def test_sessions_get_isolated_results(browser, server_url, served_workspace, face_directory):
    images = [face_directory / label / "hopper" / f"{index}.jpg" for index, label in enumerate(("live", "spoof"))]
    scores = {image: spooflens.Scorer("tiny", served_workspace).score(image)[0].p_live for image in images}
    assert max(scores.values()) - min(scores.values()) > 0.1
    sessions = [BrowserSession(browser, server_url, index, "tiny") for index in range(2)]
    for round_index in range(2):
        run_round(sessions, served_workspace, scores, round_index)
    for session in sessions:
        session.page.close()


def test_documented_gradio_client_example_runs(server_url, face_directory, request, tmp_path, monkeypatch, capsys):
    manual = (request.config.rootpath / "docs/library.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(from gradio_client.*?)```", manual, re.S)[1]
    shutil.copy(face_directory / "live/hopper/0.jpg", tmp_path / "selfie.jpg")
    monkeypatch.chdir(tmp_path)
    exec(example.replace("http://127.0.0.1:7860", server_url), names := {})
    names["client"].close()
    assert "'verdict': 'live'" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to send")
def test_serve_with_login_on_empty_workspace_exits_cleanly(browser, workspace, face_directory, tmp_path):
    port = find_free_port()
    (temporary := tmp_path / "tmp").mkdir()
    variables = {"SPOOFLENS_HOME": workspace.root, "SPOOFLENS_LOGIN": "ann:a password", "TMPDIR": temporary}
    arguments = [sys.executable, "-m", "spooflens", "serve", "--port", str(port), "--no-warm-up"]
    server = subprocess.Popen(
        arguments, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    context = browser.new_context(http_credentials={"username": "ann", "password": "a password"})
    try:
        url = f"http://127.0.0.1:{port}"
        assert server.stdout.readline() == f"spooflens is at {url}\n"
        assert httpx.get(url, trust_env=False, timeout=90).status_code == 401
        page = context.new_page()
        page.goto(url, timeout=90_000)
        page.get_by_role("tab", name="Results", exact=True).click(timeout=90_000)
        expect(page.locator("#run-list")).to_contain_text("There are no runs yet")
        expect(offer := page.get_by_role("button", name="Build the demo data")).to_be_visible()
        import_dataset(
            workspace, face_directory / "live/hopper", "demo-stream"
        )  # which fails the job, and ends the offer
        offer.click()
        expect(offer).to_be_hidden()
        expect(page.get_by_text("the demo needs the name")).to_be_visible()

        upload = {"files": {"name": "face.jpg", "mimeType": "image/jpeg", "buffer": b"a face"}}
        uploaded = Path(context.request.post(f"{url}/gradio_api/upload", multipart=upload).json()[0])
        assert uploaded.read_bytes() == b"a face"
        assert uploaded.parents[1].stat().st_mode & 0o777 == 0o700
        server.terminate()
        assert (server.communicate(timeout=90)[0], server.returncode) == ("", 0)
        assert not uploaded.parents[1].exists()
    finally:
        server.kill()
        context.close()
