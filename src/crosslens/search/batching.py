"""Lets threads that each want one text encoded share a pass through the encoder."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from crosslens.records import Floats

_LARGEST_BATCH = 16


class Batcher:
    """The thread that gets the lock encodes all waiting texts. A lone caller does not wait for a batch to fill."""

    def __init__(self, encode: Callable[[Sequence[str]], Floats]) -> None:
        self._encode = encode
        self._lock = threading.Lock()
        self._waiting: list[tuple[str, Future[Floats]]] = []

    def __call__(self, text: str) -> Floats:
        """Return the text's vector."""
        result: Future[Floats] = Future()
        self._waiting.append((text, result))
        while not result.done():
            if self._lock.acquire(timeout=0.002):
                try:
                    if not result.done():
                        size = min(len(self._waiting), _LARGEST_BATCH)
                        self._run([self._waiting.pop(0) for _ in range(size)])
                finally:
                    self._lock.release()
        return result.result()

    def _run(self, batch: list[tuple[str, Future[Floats]]]) -> None:
        try:
            for (_, future), vector in zip(batch, self._encode([text for text, _ in batch]), strict=True):
                future.set_result(vector.copy())
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
