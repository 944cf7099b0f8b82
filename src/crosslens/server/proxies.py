"""What a request says of the proxy that it came through."""

from starlette.requests import Request

_FORWARDING_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


def is_proxied(request: Request) -> bool:
    """Say whether a proxy passed a request on. By default nginx names nothing, but it closes an HTTP/1.0 request."""
    headers = request.headers
    is_nginx = request.scope.get("http_version") == "1.0" and headers.get("connection", "").lower() == "close"
    return is_nginx or any(name in headers for name in _FORWARDING_HEADERS)


def base_url(request: Request) -> str:
    """Return the server's address as the client knows it, with no final slash."""
    headers = request.headers
    scheme, host = (
        headers.get(name, own).partition(",")[0].strip()
        for name, own in (("x-forwarded-proto", request.url.scheme), ("x-forwarded-host", request.url.netloc))
    )
    return f"{scheme}://{host}/{headers.get('x-forwarded-prefix', '').strip('/')}".rstrip("/")
