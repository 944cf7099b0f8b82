"""Reading and decoding in a process for each core. Threads share Python's global lock, and cannot feed a GPU."""

import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from queue import LifoQueue
from typing import Any

import numpy as np
from loky import BrokenProcessPool, ProcessPoolExecutor
from loky.backend import get_context

from crosslens.cores import cores
from crosslens.encoders.base import Encoder
from crosslens.encoders.framing import Framing, Pixels
from crosslens.errors import ImageError
from crosslens.ingest.encoding import Decoded, ImageWork, Read, WithEncoding
from crosslens.ingest.streaming import thread_count
from crosslens.media import decode

_TASK = 16  # inputs; a batch is shared among processes, so that none is idle at the end of a run
_IDLE_SECONDS = 20  # after which a process ends, as it must if the indexer was killed
_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # By default glibc gives each picture's memory back, and faulting it in again can cost more than decoding.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
Hashes = tuple[bytes, bytes]


class _Decoder:
    """The state of one process."""

    read: Read[Any, Any]
    framing: Framing
    frames: Pixels

    @classmethod
    def start(cls, read: Read[Any, Any], framing: Framing, path: Path, lock: AbstractContextManager[Any]) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the indexer answers Ctrl-C, and ends this process
        decode.one_large_image = lock
        cls.read, cls.framing, cls.frames = read, framing, np.asarray(np.load(path, mmap_mode="r+"))

    @classmethod
    def run(cls, inputs: list[Any], first_frame: int) -> list[tuple[Any, Hashes | None]]:
        results: list[tuple[Any, Hashes | None]] = []
        for frame, one in enumerate(inputs, first_frame):
            result, picture = cls.read(cls.framing, one)
            if picture:
                cls.frames[frame] = picture.pixels
            results.append((result, (picture.input_hash, picture.perceptual_hash) if picture else None))
        return results


class _Decoders[Input, Result]:
    """Each batch borrows a run of `frames`, which all the processes map. Pixels would clog a pipe."""

    def __init__(self, work: ImageWork[Input, Result], encoder: Encoder, path: Path) -> None:
        self._work, self._encoder = work, encoder
        shape = (thread_count() * encoder.batch_size, *encoder.framing.shape)
        # Written out, since a mapped file that finds the disk full kills the process.
        np.save(path, np.zeros(shape, np.uint8))
        self._frames = np.asarray(np.load(path, mmap_mode="r"))
        self._free = LifoQueue[int]()
        for first_frame in range(0, len(self._frames), encoder.batch_size):
            self._free.put(first_frame)
        # Unlike `multiprocessing`, loky does not run the user's script again in each process.
        self._pool = ProcessPoolExecutor(
            cores(),
            timeout=_IDLE_SECONDS,
            initializer=_Decoder.start,
            initargs=(work.read, encoder.framing, path, get_context().Lock()),
            env=_ENVIRONMENT,
        )

    def __call__(self, inputs: list[Input]) -> list[WithEncoding[Result]]:
        first_frame = self._free.get()
        try:
            return self._work.encode(self._encoder, self._read(inputs, first_frame))
        except BrokenProcessPool as error:
            raise ImageError(
                "A process that decodes images died, perhaps for lack of memory. Run again; it resumes. "
                "CROSSLENS_THREADS limits how many there are."
            ) from error
        finally:
            self._free.put(first_frame)

    def _read(self, inputs: list[Input], first_frame: int) -> list[tuple[Result, Decoded | None]]:
        starts = range(0, len(inputs), _TASK)
        tasks = [
            self._pool.submit(_Decoder.run, inputs[start : start + _TASK], first_frame + start) for start in starts
        ]
        results = [pair for task in tasks for pair in task.result()]
        return [
            (result, Decoded(self._frames[frame], *hashes) if hashes else None)
            for frame, (result, hashes) in enumerate(results, first_frame)
        ]

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)
        del self._frames  # Windows cannot delete a mapped file


@contextmanager
def in_processes[Input, Result](
    work: ImageWork[Input, Result], encoder: Encoder
) -> Iterator[Callable[[list[Input]], list[WithEncoding[Result]]]]:
    """Yield what does `work` for a batch, reading in other processes. Any number of threads may call it."""
    with tempfile.TemporaryDirectory(prefix="crosslens-", ignore_cleanup_errors=True) as folder:
        decoders = _Decoders(work, encoder, Path(folder, "frames.npy"))
        try:
            yield decoders
        finally:
            decoders.close()
