"""Running work ahead in threads, and gathering its results into commits."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Protocol

from crosslens.cores import cores
from crosslens.progress import Advance

COMMIT_SECONDS = 3.0
COMMIT_ROWS = 2000
"""Keeps a transaction short enough that other writers hardly notice it."""
_MAX_THREADS = 32


def batched[Input](inputs: Iterable[Input], size: int) -> Iterator[list[Input]]:
    """Yield lists of at most `size` inputs."""
    remaining = iter(inputs)
    return iter(lambda: list(islice(remaining, size)), [])


def thread_count() -> int:
    """Return how many batches run at once: more than there are cores, so that the encoder always has its next one."""
    return min(cores() + 2, _MAX_THREADS)


def ahead[Input, Result](
    work: Callable[[list[Input]], Result], inputs: Iterable[Input], batch_size: int
) -> Iterator[Result]:
    """Run batches in threads, a bounded number ahead, and yield each one's result in order."""
    threads = thread_count()
    batches, pool = batched(inputs, batch_size), ThreadPoolExecutor(threads)
    running: deque[Future[Result]] = deque()
    try:
        while True:
            running.extend(pool.submit(work, batch) for batch in islice(batches, 3 * threads - len(running)))
            if not running:
                return
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class Mapper(Protocol):
    """Does as `map` does, in parallel. The work and its inputs may be pickled."""

    def __call__[Input, Result](self, work: Callable[[Input], Result], inputs: Iterable[Input]) -> Iterator[Result]:
        """Yield the results in order."""


def in_threads[Input, Result](work: Callable[[Input], Result], inputs: Iterable[Input]) -> Iterator[Result]:
    """Do as `map` does, in threads."""
    return ahead(lambda batch: work(batch[0]), inputs, 1)


def unordered[Input, Result](
    work: Callable[[Input], Result], inputs: Iterable[Input], threads: int
) -> Generator[Result]:
    """Yield results as they come, so that a slow input holds up no others. Each is taken when a thread is free."""
    remaining, pool = iter(inputs), ThreadPoolExecutor(threads)
    running: set[Future[Result]] = set()
    try:
        while running := running | {pool.submit(work, one) for one in islice(remaining, threads - len(running))}:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        pool.shutdown(wait=False)


def gathered[Result](batches: Iterable[list[Result]], advance: Advance) -> Iterator[list[Result]]:
    """Join batches of results, yielding them every few seconds."""
    done: list[Result] = []
    due = time.monotonic() + COMMIT_SECONDS
    for results in batches:
        advance(len(results))
        done += results
        if len(done) >= COMMIT_ROWS or time.monotonic() >= due:
            yield done
            done, due = [], time.monotonic() + COMMIT_SECONDS
    if done:
        yield done


def in_commits[Input, Result](
    work: Callable[[list[Input]], list[Result]], inputs: Iterable[Input], batch_size: int, advance: Advance
) -> Iterator[list[Result]]:
    """Run batches in threads, and yield the results in order every few seconds."""
    return gathered(ahead(work, inputs, batch_size), advance)


@contextmanager
def in_background(work: Callable[[], object]) -> Iterator[Callable[[], None]]:
    """Yield a function that starts `work` in another thread, unless that is still running. Its errors are passed on."""
    started: list[Future[object]] = []

    def start() -> None:
        if started and started[0].done():
            started.pop().result()
        if not started:
            started.append(pool.submit(work))

    with ThreadPoolExecutor(1) as pool:
        yield start
    for last in started:
        last.result()
