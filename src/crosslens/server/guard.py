"""Checks every request before it reaches a route, and adds the security headers to every response."""

import hashlib
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosslens.server.policy import MAX_BODY_BYTES, MAX_IN_FLIGHT, Policy

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
_UNTYPED_BODIES = ("/knn-service", "/metadata")  # clip-retrieval's client sends no content type
_LARGE_BODY, _LARGE_AT_ONCE = 1_000_000, 8


def _refusal(status: int, message: str) -> Response:
    return JSONResponse(
        {"detail": message}, status, {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}}.get(status)
    )


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app, self._policy = app, policy
        self._in_flight = self._large_in_flight = 0
        # Cookies are shared by all ports of a host, so each token gets a name of its own.
        self._cookie = "crosslens-" + hashlib.sha256(f"name {policy.token}".encode()).hexdigest()[:6]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request, or pass it on."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        if answer := self._check_site(request) or self._check_token(request) or self._check_body(request):
            return await answer(scope, receive, send_with_headers)
        if scope["path"] in _UNTYPED_BODIES:
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        large = int(request.headers.get("content-length", 0)) > _LARGE_BODY
        if self._in_flight >= MAX_IN_FLIGHT or (large and self._large_in_flight >= _LARGE_AT_ONCE):
            return await _refusal(429, "The server is busy. Try again in a moment.")(scope, receive, send_with_headers)
        self._in_flight, self._large_in_flight = self._in_flight + 1, self._large_in_flight + large
        try:
            return await self._app(scope, receive, send_with_headers)
        finally:
            self._in_flight, self._large_in_flight = self._in_flight - 1, self._large_in_flight - large

    def _check_site(self, request: Request) -> Response | None:
        headers = request.headers
        try:
            host, origin = urlsplit(f"//{headers.get('host', '')}"), urlsplit(headers.get("origin", ""))
        except ValueError:
            return _refusal(400, "The Host or Origin header is malformed.")
        if not self._policy.accepts_host(host.hostname or ""):
            return _refusal(421, "This server does not answer to that name. Start it with --allow-host NAME.")
        opens_page = request.method == "GET" and request.scope["path"] == "/"
        from_elsewhere = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if not opens_page and (from_elsewhere or ("origin" in headers and origin.netloc != host.netloc)):
            return _refusal(403, "Another site's page may not use this server.")
        return None

    def _check_token(self, request: Request) -> Response | None:
        token, path = self._policy.token, request.scope["path"]
        if not token or path == "/healthz":
            return None

        def is_right(given: str) -> bool:
            return hmac.compare_digest(given.encode(errors="replace"), token.encode())

        if path == "/" and is_right(request.query_params.get("token", "")):
            response = RedirectResponse("./", 303)
            response.set_cookie(
                self._cookie, token, httponly=True, samesite="lax", secure=request.scope["scheme"] == "https"
            )
            return response
        if is_right(request.headers.get("authorization", "").removeprefix("Bearer ")) or is_right(
            request.cookies.get(self._cookie, "")
        ):
            return None
        return _refusal(
            401, "Open the link that the server printed, or send its token as `Authorization: Bearer TOKEN`."
        )

    def _check_body(self, request: Request) -> Response | None:
        headers = request.headers
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or not (length.isascii() and length.isdecimal()):
            return _refusal(411, "Send a Content-Length.")
        if len(length) > 12 or int(length) > MAX_BODY_BYTES:
            return _refusal(413, f"The body is over the limit of {MAX_BODY_BYTES // 1_000_000} MB.")
        is_json = headers.get("content-type", "").partition(";")[0].strip().lower() == "application/json"
        if request.method in ("POST", "PUT", "PATCH") and not is_json and request.scope["path"] not in _UNTYPED_BODIES:
            return _refusal(415, "Send JSON, with the content type application/json.")
        return None
