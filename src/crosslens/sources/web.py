"""Fetches images over HTTP: politely, within limits, and from public addresses only."""

import importlib.metadata
import socket
import threading
import time
from collections import Counter, defaultdict
from typing import NamedTuple
from urllib.parse import urljoin

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, MaxRetryError

from crosslens.sources.addresses import is_public

MAX_BYTES = 64_000_000
SILENCE_SECONDS, TOTAL_SECONDS = 15, 90
CONNECTIONS_PER_HOST = 6
RETRIES = urllib3.Retry(
    total=2, backoff_factor=1, status_forcelist=(408, 429, 500, 502, 503, 504), retry_after_max=30, redirect=False
)
_MAX_REDIRECTS = 5
_FAILURES_IN_A_ROW = 12  # after which a host is left alone for the rest of the run
_ACCEPTED = "image/jpeg, image/png, image/webp, image/*;q=0.8, */*;q=0.1"


class FetchError(Exception):
    """A URL gave no image. The message says why."""


class Fetched(NamedTuple):
    """An answer. There is no `content` if the image has not changed."""

    content: bytes | None
    etag: str
    modified: str


class Fetcher:
    """One run's client. Any number of threads may share it."""

    def __init__(self, *, allow_private: bool) -> None:
        self._allow_private = allow_private
        self._pools = urllib3.PoolManager(num_pools=64, maxsize=CONNECTIONS_PER_HOST, timeout=SILENCE_SECONDS)
        self._agent = f"crosslens/{importlib.metadata.version('crosslens')}"
        self._addresses: dict[str, list[str]] = {}
        self._turns = defaultdict[str, threading.Semaphore](lambda: threading.Semaphore(CONNECTIONS_PER_HOST))
        self._failures = Counter[tuple[str, int | None]]()
        self._lock = threading.Lock()

    def close(self) -> None:
        """Close the connections."""
        self._pools.clear()

    def fetch(self, url: str, etag: str = "", modified: str = "") -> Fetched:
        """Get a URL, unless it still has the given validators. Raises `FetchError`."""
        conditions = {"If-None-Match": etag, "If-Modified-Since": modified}
        headers = {"User-Agent": self._agent, "Accept": _ACCEPTED} | {
            name: value for name, value in conditions.items() if value
        }
        for _ in range(_MAX_REDIRECTS + 1):
            try:
                answer = self._visit(urllib3.util.parse_url(url), headers)
                if isinstance(answer, Fetched):
                    return answer
                url = urljoin(url, answer)
            except ValueError as error:
                raise FetchError("it is not a valid address") from error
        raise FetchError(f"it redirects more than {_MAX_REDIRECTS} times")

    def _visit(self, url: urllib3.util.Url, headers: dict[str, str]) -> Fetched | str:
        """Return the answer, or where it redirects to."""
        if url.scheme not in ("http", "https") or not url.host:
            raise FetchError("it leads to no http or https address")
        with self._lock:
            turn, server = self._turns[url.host], (url.host, url.port)
        with turn:
            if self._failures[server] >= _FAILURES_IN_A_ROW:
                raise FetchError(f"{url.host} has stopped answering")
            try:
                answer = _read(self._request(url, headers))
            except (HTTPError, OSError) as error:
                self._failures[server] += 1
                raise FetchError(_cause(error)) from error
            self._failures[server] = 0
            return answer

    def _request(self, url: urllib3.util.Url, headers: dict[str, str]) -> urllib3.BaseHTTPResponse:
        """Connect to the very address that was checked, so that a name cannot change its address in between."""
        assert url.host
        host, port = url.host.strip("[]"), url.port or (443 if url.scheme == "https" else 80)
        options = {"server_hostname": host} if url.scheme == "https" else {}
        addresses = self._checked_addresses(host)
        headers = headers | {"Host": url.netloc or host}
        if url.auth:
            headers |= urllib3.make_headers(basic_auth=url.auth)
        for place, address in enumerate(addresses, 1):
            pool = self._pools.connection_from_host(address, port, url.scheme, options)
            try:
                return pool.urlopen(
                    "GET", url.request_uri, headers=headers, retries=RETRIES, redirect=False, preload_content=False
                )
            except MaxRetryError as error:
                if place == len(addresses) or not isinstance(error.reason, ConnectTimeoutError):
                    raise
                self._addresses[host] = addresses[place:] + addresses[:place]  # such as IPv6, where that has no route
        raise AssertionError("a name that resolves has an address")

    def _checked_addresses(self, host: str) -> list[str]:
        if host not in self._addresses:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
            self._addresses[host] = list(dict.fromkeys(str(info[4][0]) for info in found))
        if not (self._allow_private or all(map(is_public, self._addresses[host]))):
            raise FetchError(f"{host} is a private address, which needs --allow-private")
        return self._addresses[host]


def _read(response: urllib3.BaseHTTPResponse) -> Fetched | str:
    try:
        etag, modified = (response.headers.get(name, "") for name in ("etag", "last-modified"))
        if location := response.get_redirect_location():
            return location
        if response.status == 304:
            response.drain_conn()
            return Fetched(None, etag, modified)
        if response.status != 200:
            raise FetchError(f"the server answered {response.status}")
        return Fetched(_body(response), etag, modified)
    finally:
        response.close()  # a connection whose answer was read to its end is back in its pool already
        response.release_conn()


def _body(response: urllib3.BaseHTTPResponse) -> bytes:
    content, deadline = bytearray(), time.monotonic() + TOTAL_SECONDS
    while len(content) + (response.length_remaining or 0) <= MAX_BYTES:
        if not (part := response.read1(1 << 16, decode_content=True)):
            return bytes(content)
        content += part
        if time.monotonic() > deadline:
            raise FetchError(f"it took over {TOTAL_SECONDS} seconds")
    raise FetchError(f"it is over the limit of {MAX_BYTES // 1_000_000} MB")


def _cause(error: Exception) -> str:
    """Leave out the addresses of objects, which urllib3's messages have."""
    reason = error.reason if isinstance(error, MaxRetryError) and error.reason else error
    if isinstance(reason, urllib3.exceptions.NewConnectionError):
        return "no connection could be made"
    if isinstance(reason, urllib3.exceptions.TimeoutError):
        return f"the server was silent for {SILENCE_SECONDS} seconds"
    if isinstance(reason, urllib3.exceptions.ProtocolError):
        return "the connection broke off"
    return "its host is unknown" if isinstance(reason, socket.gaierror) else str(reason)
