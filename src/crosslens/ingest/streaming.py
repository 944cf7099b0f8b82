"""Running work ahead in threads, and gathering its results into commits."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from crosslens.progress import Advance

Job = TypeVar("Job")
Result = TypeVar("Result")

COMMIT_SECONDS = 3.0
COMMIT_ROWS = 2000
"""Keeps a transaction short enough that other writers hardly notice it."""
_MAX_THREADS = 16


def in_commits(
    work: Callable[[list[Job]], list[Result]], jobs: Iterable[Job], batch_size: int, advance: Advance
) -> Iterator[list[Result]]:
    """Run batches in threads, a bounded number ahead, and yield the results in order every few seconds."""
    # More threads than cores, so that the encoder has its next batch while one is being decoded.
    threads = min((os.cpu_count() or 1) + 2, _MAX_THREADS)
    remaining = iter(jobs)
    running: deque[Future[list[Result]]] = deque()
    done: list[Result] = []
    due = time.monotonic() + COMMIT_SECONDS
    pool = ThreadPoolExecutor(threads)
    try:
        while True:
            while len(running) < 3 * threads and (batch := list(islice(remaining, batch_size))):
                running.append(pool.submit(work, batch))
            if not running:
                return
            results = running.popleft().result()
            advance(len(results))
            done += results
            if not running or len(done) >= COMMIT_ROWS or time.monotonic() >= due:
                yield done
                done, due = [], time.monotonic() + COMMIT_SECONDS
    finally:
        pool.shutdown(cancel_futures=True)
