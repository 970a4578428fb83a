"""ASGI middleware that checks the host, origin and credentials of every request."""

import re

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spooflens.app.server.access import AccessPolicy, is_same_user_connection
from spooflens.app.server.login_limiter import LoginLimiter

API_PREFIX = "/v1/"
# Forwarded and Via are the standard headers. The rest are X-Forwarded-For, X-Real-IP, CF-Connecting-IP and similar.
PROXY_HEADER = re.compile(r"via|(.+-)?forwarded(-.+)?|(.+-)?(real|client|connecting|originating)-?ip", re.IGNORECASE)
SECURITY_HEADERS = {
    # Gradio's components need inline scripts and eval. The policy still blocks all other hosts.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


class RequestRejectedError(Exception):
    """Makes `AuthMiddleware` respond with an error: JSON under `API_PREFIX`, and plain text elsewhere."""

    def __init__(self, status: int, reason: str, headers: dict[str, str] | None = None) -> None:
        self._status, self._reason, self._headers = status, reason, headers

    def build_response(self, path: str) -> Response:
        """Build a JSON response for an API path, and a plain-text response for any other."""
        if path.startswith(API_PREFIX):
            return JSONResponse({"error": self._reason}, self._status, self._headers)
        return PlainTextResponse(f"{self._reason}\n", self._status, self._headers)


class AuthMiddleware:
    """Enforces an `AccessPolicy` and adds the security headers.

    The wrapped app may raise `RequestRejectedError` before it starts its response.
    """

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access
        self._login_limiter = LoginLimiter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = Request(scope)
        response_headers = dict(SECURITY_HEADERS)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(response_headers)
            await send(message)

        try:
            self._check_host_and_origin(request.headers)
            response_headers |= await self._authenticate(request)
            app = (
                _build_tokenless_redirect(request)
                if scope["path"] == "/" and "token" in request.query_params
                else self._app
            )
            await app(scope, receive, send_with_headers)
        except RequestRejectedError as error:
            await error.build_response(scope["path"])(scope, receive, send)

    def _check_host_and_origin(self, headers: Headers) -> None:
        host = headers.get("host", "")
        if not self._access.is_allowed_host(host):
            raise RequestRejectedError(403, "This server does not answer to that name. See --allow-host.")
        is_cross_origin = headers.get("origin", f"http://{host}") not in (f"http://{host}", f"https://{host}")
        is_embedded = (
            headers.get("sec-fetch-site", "").endswith("-site") and headers.get("sec-fetch-dest") != "document"
        )
        if is_cross_origin or is_embedded:
            raise RequestRejectedError(403, "Requests from other sites are refused.")

    async def _authenticate(self, request: Request) -> dict[str, str]:
        """Authenticate `request`, and return the response headers that set the token cookie, if one is needed."""
        access, authorization = self._access, request.headers.get("authorization", "")
        if access.login is not None:
            self._check_login(request.client.host if request.client else "", authorization)
            return {}
        if access.allow_local_users:
            if _is_proxied(request):
                raise RequestRejectedError(403, "A server behind a proxy needs a login. See --login.")
            return {}
        cookie = f"spooflens-{request.scope['server'][1]}"  # cookies are shared across a host's ports
        if access.has_valid_token(request.cookies.get(cookie, ""), authorization.removeprefix("Bearer ")):
            return {}
        if access.has_valid_token(request.query_params.get("token", "")) or await _is_from_owner(request):
            return {"Set-Cookie": f"{cookie}={access.token}; HttpOnly; Path=/; SameSite=Lax"}
        raise RequestRejectedError(403, "Open the link that spooflens printed when it started, with its token.")

    def _check_login(self, address: str, authorization: str) -> None:
        if authorization:  # a browser's first request has none, and is no attempt
            # Before the password is compared, or the status code would still confirm a guess.
            if seconds := self._login_limiter.get_retry_seconds(address):
                reason = f"Too many failed logins. Try again in {seconds} s."
                raise RequestRejectedError(429, reason, {"Retry-After": str(seconds)})
            succeeded = self._access.is_valid_login(authorization)
            self._login_limiter.record_attempt(address, succeeded)
            if succeeded:
                return
        raise RequestRejectedError(401, "Log in.", {"WWW-Authenticate": 'Basic realm="spooflens", charset="UTF-8"'})


def _is_proxied(request: Request) -> bool:
    return any(PROXY_HEADER.fullmatch(name) for name in request.headers)


async def _is_from_owner(request: Request) -> bool:
    # A proxy that runs under the owner's account connects on behalf of someone else.
    if request.client is None or _is_proxied(request):
        return False
    return await run_in_threadpool(is_same_user_connection, request.client, request.scope["server"])


def _build_tokenless_redirect(request: Request) -> RedirectResponse:
    """Redirect to the URL without `token`, so that the address bar and screenshots do not show it."""
    query = request.url.remove_query_params("token").query
    return RedirectResponse(f"/?{query}" if query else "/", 303)
