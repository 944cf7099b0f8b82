"""Runs a generator in another process, so that a crash or a hang costs nothing else.

Idle processes are used again. Run as a program, this is the other side, and speaks pickle on its streams.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue
from typing import Any, Concatenate, Literal

from crosslens.cores import cores
from crosslens.errors import ImageError

SILENCE_SECONDS = 30
PROCESSES = min(cores() + 1, 8)
Heartbeat = Callable[[], None]
"""Work calls this whenever it gets further. It may be called very often."""

_IDLE_SECONDS = 20
_Message = tuple[Literal["value", "heartbeat", "end", "error", "death"], Any]
_turns = threading.Semaphore(PROCESSES)
_idle: list[_Process] = []
_busy: set[_Process] = set()


class _Process:
    def __init__(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the caller to answer
        )
        self._messages = Queue[_Message](maxsize=8)
        self.idle_since = 0.0
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._process.stdout
        with suppress(Exception), self._process:  # a dying process may leave any part of a message
            while True:
                self._messages.put(pickle.load(self._process.stdout))
        with suppress(Exception):
            self._messages.put(("death", None))

    def send(self, request: object) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # it has died, as `receive` will say
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def receive(self) -> _Message:
        try:
            kind, value = self._messages.get(timeout=SILENCE_SECONDS)
        except Empty:
            raise ImageError(f"its decoder hung for {SILENCE_SECONDS} seconds, and was stopped") from None
        if kind == "death":
            raise ImageError("its decoder crashed")
        return kind, value

    @property
    def is_fresh(self) -> bool:
        """Whether it is alive, and far from ending for lack of work."""
        return self._process.poll() is None and time.monotonic() - self.idle_since < _IDLE_SECONDS / 2

    def kill(self) -> None:
        self._process.kill()

    def discard(self) -> None:
        self.kill()
        self._messages.shutdown(immediate=True)


def isolated[**Arguments, Value](
    work: Callable[Concatenate[Heartbeat, Arguments], Iterable[Value]],
    *arguments: Arguments.args,
    **options: Arguments.kwargs,
) -> Generator[Value]:
    """Yield what `work` yields, and raise what it raises. A crash or a hang raises `ImageError`."""
    with _turns:
        process, is_free = _take(), False
        _busy.add(process)
        try:
            process.send((work, arguments, options))
            while not is_free:
                kind, value = process.receive()
                is_free = kind in ("end", "error")
                if kind == "value":
                    yield value
                elif kind == "error":
                    raise value
        finally:
            _busy.discard(process)
            if is_free:
                process.idle_since = time.monotonic()
                _idle.append(process)
            else:
                process.discard()


def _take() -> _Process:
    with suppress(IndexError):
        while not (process := _idle.pop()).is_fresh:
            process.discard()
        return process
    return _Process()


def interrupt() -> None:
    """End all running work, so that the threads that wait for it do."""
    for process in list(_busy):
        process.kill()


def _serve() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not get among the answers
    requests, last_sent = Queue[Any](), 0.0

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)  # the caller has gone, and the work may be hanging

    def send(message: _Message) -> None:
        nonlocal last_sent
        answers.write(pickle.dumps(message))
        answers.flush()
        last_sent = time.monotonic()

    def heartbeat() -> None:
        if time.monotonic() - last_sent > 0.25:
            send(("heartbeat", None))

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            work, arguments, options = requests.get(timeout=_IDLE_SECONDS)
        except Empty:
            os._exit(0)
        try:
            for value in work(heartbeat, *arguments, **options):
                send(("value", value))
            send(("end", None))
        except (OSError, ImageError) as error:
            send(("error", error))


if __name__ == "__main__":
    _serve()
