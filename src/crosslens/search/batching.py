"""Lets threads that each want one text encoded share a pass through the encoder."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from crosslens.records import Floats

_LARGEST_BATCH = 16


class Batcher:
    """Whoever gets the encoder next takes every waiting text along. A lone caller never waits for company."""

    def __init__(self, encode: Callable[[Sequence[str]], Floats]) -> None:
        self._encode, self._turn = encode, threading.Lock()
        self._waiting: list[tuple[str, Future[Floats]]] = []

    def __call__(self, text: str) -> Floats:
        """Return the text's vector."""
        mine: Future[Floats] = Future()
        self._waiting.append((text, mine))
        while not mine.done():
            if self._turn.acquire(timeout=0.002):
                try:
                    if not mine.done():
                        self._run([self._waiting.pop(0) for _ in range(min(len(self._waiting), _LARGEST_BATCH))])
                finally:
                    self._turn.release()
        return mine.result()

    def _run(self, batch: list[tuple[str, Future[Floats]]]) -> None:
        try:
            for (_, future), vector in zip(batch, self._encode([text for text, _ in batch]), strict=True):
                future.set_result(vector.copy())
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
