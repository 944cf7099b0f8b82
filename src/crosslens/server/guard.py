"""Checks every request before it reaches a route, and adds the security headers to every response."""

import hashlib
import hmac
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from urllib.parse import SplitResult, urlsplit

import anyio
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crosslens.server import health
from crosslens.server.bodies import received
from crosslens.server.page import for_the_reader
from crosslens.server.policy import MAX_BODY_BYTES, MAX_IN_FLIGHT, Policy, is_loopback
from crosslens.server.proxies import base_url, is_proxied

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}
_UNTYPED_BODIES = ("/knn-service", "/metadata")  # clip-retrieval's client sends no content type
_READING_POSTS = ("/api/search", "/api/example", *_UNTYPED_BODIES)
# Writes wait for each other. Behind a stalled writer they must leave threads, and room in the queue, for searches.
_WRITES_AT_ONCE, _WRITES_WAITING = 8, MAX_IN_FLIGHT // 2
_LARGE_BODY, _LARGE_AT_ONCE = 1_000_000, 8
_ARRIVING_BYTES = 1_000_000_000
_BUSY = "The server is busy. Try again in a moment."


def _refusal(status: int, message: str) -> Response:
    headers = {401: {"www-authenticate": "Bearer"}, 408: {"connection": "close"}, 429: {"retry-after": "1"}}
    return JSONResponse({"detail": message}, status, headers.get(status))


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app, self._policy = app, policy
        self._counts, self._writers = Counter[str](), anyio.Semaphore(_WRITES_AT_ONCE)
        self._headers = _HEADERS | ({"cross-origin-resource-policy": "cross-origin"} if policy.origins else {})
        # Cookies are shared by all ports of a host, so each token gets a name of its own.
        self._cookie = "crosslens-" + hashlib.sha256(f"name {policy.token}".encode()).hexdigest()[:6]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Refuse the request, or pass it on."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        request = Request(scope, receive)
        answer = self._check_site(request) or self._check_token(request) or self._check_body(request)
        if answer := answer or await self._serve(request, send_with_headers):
            await for_the_reader(request, answer)(scope, receive, send_with_headers)
        return None

    async def _serve(self, request: Request, send: Send) -> Response | None:
        """Pass a request on, or return its refusal. One whose body is still coming takes no place in the queue."""
        scope, length = request.scope, int(request.headers.get("content-length", 0))
        if scope["path"] in _UNTYPED_BODIES:
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        is_large = length > _LARGE_BODY
        too_many_large = is_large and self._counts["large"] >= _LARGE_AT_ONCE
        too_many_bytes = self._counts["arriving"] + length > _ARRIVING_BYTES
        if too_many_large or too_many_bytes:
            return _refusal(429, _BUSY)
        with self._counting("large", is_large):
            with self._counting("arriving", length):
                receive = await received(request, length) if length else request.receive
            if not receive:
                return _refusal(408, "The request's body did not arrive in time.")
            if self._counts["in flight"] >= MAX_IN_FLIGHT and scope["path"] not in health.PATHS:
                return _refusal(429, _BUSY)
            writes = request.method != "GET" and scope["path"] not in _READING_POSTS
            if writes and self._counts["writes"] >= _WRITES_WAITING:
                return _refusal(429, _BUSY)
            with self._counting("in flight", 1), self._counting("writes", writes):
                async with self._writers if writes else nullcontext():
                    await self._app(scope, receive, send)
        return None

    @contextmanager
    def _counting(self, name: str, amount: int) -> Iterator[None]:
        self._counts[name] += amount
        try:
            yield
        finally:
            self._counts[name] -= amount

    def _check_site(self, request: Request) -> Response | None:
        headers, policy = request.headers, self._policy
        try:
            host, origin = urlsplit(f"//{headers.get('host', '')}"), urlsplit(headers.get("origin", ""))
        except ValueError:
            return _refusal(400, "The Host or Origin header is malformed.")
        if not policy.accepts_host(host.hostname or ""):
            return _refusal(421, "This server does not answer to that name. Start it with --allow-host NAME.")
        if not (policy.token or policy.public) and is_proxied(request) and request.scope["path"] not in health.PATHS:
            return _refusal(403, "Behind a proxy this server needs a token. Start it with --token, or with --public.")
        opens_page = request.method == "GET" and request.scope["path"] == "/"
        if not (opens_page or self._is_from_here(request, host, origin) or self._is_from_a_shop(request)):
            return _refusal(403, "Another site's page may not use this server. See --allow-origin.")
        return None

    def _is_from_here(self, request: Request, host: SplitResult, origin: SplitResult) -> bool:
        if "sec-fetch-site" in request.headers:  # which a browser sets, and a proxy leaves alone
            return request.headers["sec-fetch-site"] in ("none", "same-origin")
        if "origin" not in request.headers or origin.netloc == host.netloc:
            return True
        # A proxy may drop the port from Host, or put its own address there.
        is_named = origin.hostname in [name.lower() for name in self._policy.other_hosts]
        has_no_port = ":" not in host.netloc.rpartition("]")[2]
        is_alike = has_no_port and origin.hostname == host.hostname
        return (is_named and is_loopback(host.hostname or "")) or (is_alike and (is_named or is_proxied(request)))

    def _is_from_a_shop(self, request: Request) -> bool:
        """An image's request names no origin."""
        allowed = self._policy.allowed_origins
        if "origin" not in request.headers:
            return bool(allowed) and request.method == "GET"
        return "*" in allowed or request.headers["origin"] in allowed

    def _check_token(self, request: Request) -> Response | None:
        token, path = self._policy.token, request.scope["path"]
        if not token or path in health.PATHS or (self._policy.public and path != "/metrics"):
            return None

        def is_right(given: str) -> bool:
            return hmac.compare_digest(given.encode(errors="replace"), token.encode())

        if path == "/" and is_right(request.query_params.get("token", "")):
            rest = request.url.remove_query_params("token").query
            response = RedirectResponse(f"./?{rest}" if rest else "./", 303)
            is_secure = base_url(request).startswith("https:")
            # With no path, the cookie goes to the page's own folder, which behind a proxy may be a sub-path.
            response.set_cookie(self._cookie, token, path=None, httponly=True, samesite="lax", secure=is_secure)
            return response
        given = re.sub("(?i)^bearer +", "", request.headers.get("authorization", ""))
        if is_right(given) or is_right(request.cookies.get(self._cookie, "")):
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
