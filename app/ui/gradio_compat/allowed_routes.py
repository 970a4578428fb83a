"""An allowlist of the Gradio routes that the UI and API clients use. Any other, such as a newly added one, is 404."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spooflens.app.server.auth_middleware import RequestRejectedError
from spooflens.core.utils.limits import MAX_VIDEO_BYTES

MAX_UPLOAD_BYTES = MAX_VIDEO_BYTES
MAX_MESSAGE_BYTES = 64 << 20
UPLOAD_ROUTE = "/gradio_api/upload"
FILE_ROUTE = r"/gradio_api/file=(.+)"
CALL_ROUTE = r"/gradio_api/call/(v2/)?\w+"
READ_ROUTES = (
    r"/(config|theme\.css|plotly\.js|favicon\.ico|manifest\.json)?",
    r"/(assets|static|svelte)/.+",
    r"/gradio_api/(info|openapi\.json|app_id|queue/data|heartbeat/[^/]+|upload_progress)",
    rf"{CALL_ROUTE}/\w+",
    FILE_ROUTE,
)
ALLOWED_ROUTES = {
    "GET": READ_ROUTES,
    "HEAD": READ_ROUTES,
    "POST": (r"/gradio_api/(queue/join|run/predict|cancel|reset)", CALL_ROUTE, UPLOAD_ROUTE),
}


class RouteAllowlistMiddleware:
    """Restricts routes, request sizes and file paths. It runs after `AuthMiddleware` and before Gradio."""

    def __init__(self, app: ASGIApp, upload_directory: Path) -> None:
        self._app, self._upload_directory = app, upload_directory.resolve()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        self._check_route(request.method, scope["path"])
        with suppress(ClientDisconnect):
            if scope["path"] != UPLOAD_ROUTE:
                receive = _replay_body(await self._read_checked_body(request), receive)
            elif int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
                raise RequestRejectedError(
                    413, f"An upload can have {MAX_UPLOAD_BYTES >> 30} GB. Import more by its path."
                )
            await self._app(scope, receive, send)

    def _check_route(self, method: str, path: str) -> None:
        if not any(re.fullmatch(route, path) for route in ALLOWED_ROUTES.get(method, ())):
            raise RequestRejectedError(404, "Not found.")
        if file := re.fullmatch(FILE_ROUTE, path):
            self._check_file(file[1])

    def _check_file(self, path: str) -> None:
        """Reject a path outside the upload directory. Gradio would fetch a URL, or serve from the working directory."""
        # Symlinks are not resolved: on Windows, resolving a network path contacts its host.
        if not Path(os.path.normpath(path)).is_relative_to(self._upload_directory):
            raise RequestRejectedError(403, "Only uploaded files can be used.")

    async def _read_checked_body(self, request: Request) -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_MESSAGE_BYTES:
                raise RequestRejectedError(413, "The request is too large.")

        def check_path_field(fields: dict[str, Any]) -> None:
            if isinstance(fields.get("path"), str):
                self._check_file(fields["path"])

        try:
            json.loads(body or b"null", object_hook=check_path_field)
        except (ValueError, RecursionError):
            raise RequestRejectedError(400, "The request is not JSON.") from None
        return bytes(body)


def _replay_body(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body, "more_body": False}]

    async def receive_message() -> Message:
        return unread.pop() if unread else await receive()

    return receive_message
