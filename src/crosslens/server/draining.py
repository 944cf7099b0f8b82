"""Stops a server without failing a request."""

import signal
import threading
from types import FrameType

import uvicorn
from fastapi import FastAPI

_LONGEST_REQUEST = 30  # seconds; a download must not hold up a restart


class DrainingServer(uvicorn.Server):
    """On SIGTERM it serves on for some `seconds`, saying that it is not ready. Then it finishes what it has begun."""

    def __init__(self, app: FastAPI, seconds: float) -> None:
        options = {"log_level": "warning", "server_header": False, "ws": "none"}
        super().__init__(uvicorn.Config(app, timeout_graceful_shutdown=_LONGEST_REQUEST, **options))  # type: ignore[arg-type]
        self._readiness, self._seconds = app.state.readiness, seconds

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Ctrl-C, or a second signal, skips the wait."""
        waits = sig == signal.SIGTERM and not self._readiness.is_draining
        self._readiness.is_draining = True
        if waits and self._seconds:
            timer = threading.Timer(self._seconds, super().handle_exit, (sig, None))
            timer.daemon = True
            timer.start()
        else:
            super().handle_exit(sig, frame)
