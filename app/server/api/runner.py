"""Run the HTTP API under uvicorn, with or without the UI."""

import asyncio
import logging
import socket
import threading

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from spooflens.app.server.access import AccessPolicy
from spooflens.app.server.api.service import ScoringService
from spooflens.app.server.auth_middleware import API_PREFIX, AuthMiddleware
from spooflens.app.server.sockets import build_server_url


def run_server(
    service: ScoringService, listener: socket.socket, access: AccessPolicy, ui_app: ASGIApp | None = None
) -> None:
    """Serve until a signal arrives.

    Args:
        service: The HTTP API, which handles the paths under `/v1/`.
        listener: The listening socket.
        access: The policy that applies to every request.
        ui_app: Handles all other paths. None serves only the API.
    """

    async def dispatch_request(scope: Scope, receive: Receive, send: Send) -> None:
        app = service.app if ui_app is None or scope.get("path", "").startswith(API_PREFIX) else ui_app
        await app(scope, receive, send)

    url = build_server_url(listener, access) + ("" if ui_app else "/v1/score")
    config = uvicorn.Config(
        AuthMiddleware(dispatch_request, access), ws="none", log_level="warning", timeout_graceful_shutdown=1
    )
    server = _GracefulServer(config, service, url)
    # An open browser tab never closes its event stream, so aborting the stream at exit is not an error.
    logging.getLogger("uvicorn.error").addFilter(lambda _: not server.should_exit)
    server.run([listener])


class _GracefulServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: ScoringService, url: str) -> None:
        super().__init__(config)
        self._service, self._url = service, url

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        print(f"spooflens is at {self._url}", flush=True)
        threading.Thread(target=self._service.models.warm_up, daemon=True).start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Wait without a timeout for the received requests to finish. A second Ctrl+C aborts them."""
        self._service.scheduler.begin_shutdown()
        while self._service.scheduler.request_count and not self.force_exit:
            await asyncio.sleep(0.05)
        await super().shutdown(sockets)
