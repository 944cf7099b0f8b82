"""Whether a server is alive, and whether it should be sent requests. Both answer without a token."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import anyio
from fastapi import APIRouter, Request

from crosslens.collection import Collection
from crosslens.errors import CrosslensError, StoreError, UnavailableError
from crosslens.server.context import Json

log = logging.getLogger(__name__)
router = APIRouter(tags=["health"])
PATHS = ("/healthz", "/readyz")
_FOLLOW_EVERY = 0.5  # seconds
_PATIENCE, _STALLED_AFTER = 3, 8  # seconds, for a database that neither answers nor refuses


class Readiness:
    """A server is ready once it has its caches and its encoder, while it can read the collection, until it drains."""

    def __init__(self, collection: Collection, first_search: Callable[[], object]) -> None:
        self._collection, self._first_search = collection, first_search
        self._is_warm, self._stopped = False, threading.Event()
        self._asked_at = math.inf
        self.is_draining = False

    def start(self) -> None:
        """Warm up in the background."""
        threading.Thread(target=self._follow).start()

    def stop(self) -> None:
        """End the background work."""
        self._stopped.set()

    def _follow(self) -> None:
        """Whoever changes a shared collection cannot update this machine's caches, and no search should have to."""
        self._warm_up()
        seen, problem = "", ""
        while self._collection.is_shared and not self._should_stop():
            try:
                if (revision := self._revision()) != seen:
                    self._collection.refresh_caches()
                    if not seen:  # the collection may have been empty or out of reach at first
                        self._warm_up()
                    seen = revision if self._collection.encoder else ""
                if problem:
                    log.warning("%s can be used again.", self._collection.address)
                problem = ""
            except CrosslensError as error:
                if not problem:
                    log.warning("%s", error)
                problem = str(error)

    def _should_stop(self) -> bool:
        """A second Ctrl-C ends the main thread without a call of `stop`."""
        return self._stopped.wait(_FOLLOW_EVERY) or not threading.main_thread().is_alive()

    def _revision(self) -> str:
        self._asked_at = time.monotonic()
        try:
            return self._collection.revision
        finally:
            self._asked_at = math.inf

    def refuse_if_stalled(self) -> None:
        """A frozen database keeps its connections open, so a request would wait for ever."""
        if time.monotonic() - self._asked_at > _STALLED_AFTER:
            raise UnavailableError(f"{self._collection.address} does not answer.")

    def _warm_up(self) -> None:
        try:
            with suppress(CrosslensError):
                self._first_search()
        finally:
            self._is_warm = True

    def status(self) -> str:
        """Return `ok`, or why the server is not ready."""
        if self.is_draining:
            return "draining"
        try:
            self.refuse_if_stalled()
            _ = self._collection.revision
        except StoreError:
            return "unavailable"
        return "ok" if self._is_warm else "starting"


@router.get("/healthz")
async def liveness() -> dict[str, str]:
    """Answer for as long as the process runs, even if its database is down."""
    return {"status": "ok"}


@router.get("/readyz", response_model=dict[str, str], responses={503: {"model": dict[str, str]}})
async def readiness(request: Request) -> Json:
    """Answer `ok`; or else 503 with `starting`, `unavailable` or `draining`."""
    status = "unavailable"
    with anyio.move_on_after(_PATIENCE):
        # It has a thread of its own, or a busy server would seem not to be ready.
        check, own_thread = request.app.state.readiness.status, anyio.CapacityLimiter(1)
        status = await anyio.to_thread.run_sync(check, abandon_on_cancel=True, limiter=own_thread)
    return Json({"status": status}, 200 if status == "ok" else 503)
