"""Stores the searches that a server answers, behind its back, since a search must not wait for a writer."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from crosslens.collection import Collection
from crosslens.errors import CrosslensError, UnavailableError
from crosslens.records import Visit

log = logging.getLogger(__name__)

_DELAY = 0.25  # seconds
_MOST_WAITING = 100_000


class Journal:
    """A kill loses the last moment's searches, but none of their events, whose query ids hold them."""

    def __init__(self, collection: Collection, source: Callable[[], int | None]) -> None:
        self._collection, self._source = collection, source
        self._waiting = deque[Visit](maxlen=_MOST_WAITING)
        self._writer, self._turn = ThreadPoolExecutor(1), threading.Lock()
        self._is_due = self._is_failing = False

    def note(self, visit: Visit) -> None:
        """Have a page stored soon."""
        self._waiting.append(visit)
        if not self._is_due:
            self._is_due = True
            self._writer.submit(self._flush_soon)

    def _flush_soon(self) -> None:
        time.sleep(_DELAY)
        self._is_due = False
        self.flush()

    def flush(self) -> None:
        """Store what is waiting."""
        with self._turn:
            pages = [self._waiting.popleft() for _ in range(len(self._waiting))]
            if not pages:
                return
            try:
                self._collection.events.log(pages, self._source())
            except UnavailableError:  # they wait for the next search
                self._waiting.extendleft(reversed(pages))
            except CrosslensError as error:
                if not self._is_failing:
                    log.warning("Searches are not being logged: %s", error)
                self._is_failing = True
            else:
                self._is_failing = False
