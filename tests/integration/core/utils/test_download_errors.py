"""The real Hub client against a mock on loopback, in a child process: the client reads its variables on import."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CONTENT = b"weights"
SCRIPT = f"""
import time
time.sleep = lambda seconds: None  # the client waits between its retries
from spooflens.core.utils.hub_download import HubFile, SpooflensError, fetch_hub_file
file = HubFile("owner/net", "weights", "a" * 40, {hashlib.sha256(CONTENT).hexdigest()!r}, {len(CONTENT)})
try:
    print(fetch_hub_file(file, "net", "copy it", lambda *_: None).read_text())
except SpooflensError as error:
    print(error)
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.authorizations.append(self.headers["Authorization"])
        self.send_response(self.server.status)
        for name, value in {"Content-Length": len(CONTENT), **self.server.hub_headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.status, server.authorizations, server.url = 200, [], f"http://127.0.0.1:{server.server_port}"
        server.hub_headers = {"ETag": '"abc"', "X-Repo-Commit": "a" * 40}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def download(hub, tmp_path):
    def run_download(**variables):
        environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("HF_") and not name.lower().endswith("_proxy")
        }
        environment |= {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment | variables, text=True).strip()

    return run_download


def test_token_is_not_sent(hub, download):
    assert download(HF_TOKEN="hf_example") == CONTENT.decode()
    assert set(hub.authorizations) == {None}


@pytest.mark.parametrize("status", [401, 403, 404, 407])
def test_http_error_names_its_status(hub, download, status):
    hub.status = status
    message = download()
    assert f"HTTP {status}" in message and "try again online" not in message


def test_proxy_error_names_the_proxy(hub, download):
    message = download(HF_ENDPOINT=hub.url.replace("http:", "https:"), HTTPS_PROXY=hub.url)
    assert "the proxy refused the connection (407" in message


def test_response_from_another_server_is_not_called_offline(hub, download):
    hub.hub_headers = {}
    assert "is not the Hub's" in download()


def test_offline_mode_is_named(download):
    assert "unset HF_HUB_OFFLINE" in download(HF_HUB_OFFLINE="1")


@pytest.mark.parametrize(("variable", "expected"), [("HF_ENDPOINT", "try again online"), ("HTTP_PROXY", "the proxy")])
def test_refused_connection_names_the_route(download, variable, expected):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        assert expected in download(**{variable: f"http://127.0.0.1:{not_listening.getsockname()[1]}"})
