"""A web server on loopback, for the tests of downloads."""

import subprocess
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def self_signed(folder):
    """Write a key and a certificate for localhost, and return their paths."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    files = folder / "fullchain.pem", folder / "key.pem"
    subprocess.run([*command.split(), "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server
        with site.lock:
            site.busy += 1
            site.busiest = max(site.busiest, site.busy)
        time.sleep(site.delay)
        with site.lock:
            site.busy -= 1
        page = site.pages.get(self.path, site.otherwise)
        if isinstance(page, list):  # one answer after another
            page = page.pop(0) if len(page) > 1 else page[0]
        if callable(page):
            page(self)
        elif isinstance(page, int):
            self.answer(page)
        elif isinstance(page, str):
            self.answer(302, Location=page)
        elif self.headers["If-None-Match"] == (etag := f'"{zlib.crc32(page)}"'):
            self.answer(304)
        else:
            self.answer(200, page, ETag=etag)

    def answer(self, status, body=b"", **headers):
        self.server.log.append((self.path, status))
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """Be quiet."""


class _Site(ThreadingHTTPServer):
    """A page is bytes, a status, where to redirect to, a function of the handler, or a list of those."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.otherwise, self.log, self.lock = {}, 404, [], threading.Lock()
        self.delay = self.busy = self.busiest = 0
        self.url = f"http://127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        """The client hangs up on purpose."""


@contextmanager
def web_site(tls=None):
    with _Site() as site:
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
