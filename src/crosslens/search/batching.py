"""Lets threads that each want one text encoded share a pass through the encoder."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from crosslens.records import Floats

_LARGEST_BATCH = 8


class Batcher:
    """One thread at a time encodes the waiting texts. A lone caller does not wait for a batch to fill."""

    def __init__(self, encode: Callable[[Sequence[str]], Floats]) -> None:
        self._encode = encode
        self._batch_ended = threading.Condition()
        self._is_encoding = False
        self._waiting: list[tuple[str, Future[Floats]]] = []

    def __call__(self, text: str) -> Floats:
        """Return the text's vector."""
        result: Future[Floats] = Future()
        with self._batch_ended:
            self._waiting.append((text, result))
        while batch := self._take_turn(result):
            try:
                self._run(batch)
            finally:
                with self._batch_ended:
                    self._is_encoding = False
                    self._batch_ended.notify_all()
        return result.result()

    def _take_turn(self, result: Future[Floats]) -> list[tuple[str, Future[Floats]]]:
        """Return the next batch to encode, or none once the caller has its result."""
        with self._batch_ended:
            self._batch_ended.wait_for(lambda: result.done() or not self._is_encoding)
            if result.done():
                return []
            self._is_encoding = True
            batch, self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
            return batch

    def _run(self, batch: list[tuple[str, Future[Floats]]]) -> None:
        try:
            for (_, future), vector in zip(batch, self._encode([text for text, _ in batch]), strict=True):
                future.set_result(vector.copy())
        except BaseException as error:
            for _, future in batch:
                future.set_exception(error)
