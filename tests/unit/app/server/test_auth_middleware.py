"""Origin checks, authentication, the login rate limit and the route allowlist."""

import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from spooflens.app.server import auth_middleware, login_limiter
from spooflens.app.server.access import build_access_policy, is_same_user_connection
from spooflens.app.server.login_limiter import MAX_FAILURES_PER_ADDRESS, MAX_FAILURES_TOTAL, WINDOW_SECONDS
from spooflens.app.ui.gradio_compat.allowed_routes import MAX_UPLOAD_BYTES, RouteAllowlistMiddleware

LOGIN = "ann:pässword:1"

PASSWORD = "long enough"
PROXY_HEADERS = [
    "Forwarded",
    "Via",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Original-Forwarded-For",
    "X-Real-IP",
    "True-Client-IP",
    "CF-Connecting-IP",
]


def create_auth_client(upload_directory, access, with_token=True, **options):
    """Return a client whose accepted requests get the response `passed`."""
    middleware = auth_middleware.AuthMiddleware(
        RouteAllowlistMiddleware(PlainTextResponse("passed"), upload_directory), access
    )
    cookies = {"spooflens-7860": access.token} if with_token else {}
    return TestClient(middleware, cookies=cookies, **{"base_url": "http://localhost:7860"} | options)


@pytest.mark.parametrize("allow_local_users", [False, True])
@pytest.mark.parametrize("header", PROXY_HEADERS)
def test_proxied_request_is_refused_and_gets_no_token(monkeypatch, header, allow_local_users):
    monkeypatch.setattr(auth_middleware, "is_same_user_connection", lambda *_: True)
    access = replace(build_access_policy("127.0.0.1"), allow_local_users=allow_local_users)
    client = TestClient(auth_middleware.AuthMiddleware(PlainTextResponse(""), access), base_url="http://localhost:7860")
    response = client.get("/", headers={header: "192.0.2.1"})
    assert (response.status_code, dict(response.cookies)) == (403, {})
    assert client.get("/", headers={"X-Requested-With": "fetch"}).status_code == 200


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(login_limiter, "monotonic", lambda: clock.seconds)
    return clock


@pytest.fixture
def log_in(clock):
    app = auth_middleware.AuthMiddleware(PlainTextResponse(""), build_access_policy("127.0.0.1", f"ann:{PASSWORD}"))

    def send_login(password, address="192.0.2.1"):
        client = TestClient(app, base_url="http://localhost:7860", client=(address, 1))
        return client.get("/", auth=password and ("ann", password))

    return send_login


def test_failed_logins_block_their_address_until_the_window_ends(log_in, clock):
    for _ in range(MAX_FAILURES_PER_ADDRESS):
        assert [log_in(password).status_code for password in (None, PASSWORD, "wrong")] == [401, 200, 401]
    clock.seconds = WINDOW_SECONDS - 15
    for response in (log_in("wrong"), log_in(PASSWORD)):
        assert (response.status_code, response.headers["Retry-After"]) == (429, "15")
    assert log_in(PASSWORD, "192.0.2.2").status_code == 200
    clock.seconds = WINDOW_SECONDS
    assert log_in(PASSWORD).status_code == 200


def test_total_limit_exempts_authenticated_addresses(log_in):
    log_in(PASSWORD)
    assert {log_in("wrong", f"198.51.100.{index}").status_code for index in range(MAX_FAILURES_TOTAL)} == {401}
    assert log_in("wrong", "192.0.2.2").status_code == 429
    assert log_in(PASSWORD).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"origin": "http://localhost:7860"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 200),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"}, 403),
        ({"origin": "http://localhost:8000"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 403),
    ],
)
def test_middleware_rejects_cross_site_requests(tmp_path, headers, status):
    assert (
        create_auth_client(tmp_path, build_access_policy("127.0.0.1")).get("/config", headers=headers).status_code
        == status
    )


def test_login_is_required_on_every_route(tmp_path):
    client = create_auth_client(tmp_path, build_access_policy("0.0.0.0", LOGIN))
    for route in ("/", "/plotly.js", "/gradio_api/queue/data", "/gradio_api/heartbeat/x"):
        assert client.get(route).status_code == 401
        assert client.get(route, auth=("ann", "wrong")).status_code == 401
        assert client.get(route, auth=tuple(LOGIN.split(":", 1))).text == "passed"


def test_unknown_client_requires_token(tmp_path):
    access = build_access_policy("127.0.0.1")
    client = create_auth_client(tmp_path, access, with_token=False)
    for route in ("/", "/config", "/?token=", "/?token=wröng", f"/?token={build_access_policy('127.0.0.1').token}"):
        assert client.get(route).status_code == 403
    assert client.post("/gradio_api/upload", headers={"authorization": "Bearer "}).status_code == 403
    assert client.get("/config", headers={"authorization": f"Bearer {access.token}"}).text == "passed"
    assert client.get(f"/?token={access.token}&__theme=dark").url == "http://localhost:7860/?__theme=dark"
    assert client.get("/config").text == "passed"


def test_same_user_connection_needs_no_token(tmp_path):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as connection,
        listener.accept()[0],
    ):
        endpoints = connection.getsockname(), listener.getsockname()

        def get_status(**headers):
            client = create_auth_client(
                tmp_path,
                build_access_policy("127.0.0.1"),
                False,
                client=endpoints[0],
                base_url="http://{}:{}".format(*endpoints[1]),
            )
            return client.get("/config", headers=headers).status_code

        assert get_status() == 200
        assert get_status(**{"x-forwarded-for": "127.0.0.1"}) == 403
        connection.close()
        assert not is_same_user_connection(*endpoints)  # only the server's socket is still open


@pytest.mark.parametrize(
    "route",
    ["/new", "/gradio_api/new", "/monitoring", "/gradio_api/proxy=a", "/gradio_api/file/a", "/gradio_api/vibe-code"],
)
def test_unlisted_route_returns_404(tmp_path, route):
    client = create_auth_client(tmp_path, build_access_policy("127.0.0.1"))
    assert {client.request(method, route).status_code for method in ("GET", "POST", "PUT")} == {404}


def test_file_paths_must_be_inside_upload_directory(tmp_path):
    client = create_auth_client(tmp_path, build_access_policy("127.0.0.1"))
    paths = [tmp_path / "a" / "b.jpg", f"{tmp_path}-beside/b", "app.py", "http://files.invalid/b"]
    for path, status in zip(paths, (200, 403, 403, 403), strict=True):
        assert client.get(f"/gradio_api/file={path}").status_code == status
        assert client.post("/gradio_api/queue/join", json={"event_data": [{"path": str(path)}]}).status_code == status
    assert client.post("/gradio_api/queue/join", json={"path": str(tmp_path / ".." / "b")}).status_code == 403
    assert client.post("/gradio_api/upload", headers={"content-length": str(MAX_UPLOAD_BYTES + 1)}).status_code == 413
    assert client.post("/gradio_api/queue/join", content=b"[" * 100_000).status_code == 400
