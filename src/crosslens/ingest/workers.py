"""Who decodes and encodes: this machine, unless `cluster.py` stands in."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar

from crosslens.encoders.base import Encoder, Side
from crosslens.encoders.devices import on_device
from crosslens.ingest.encoding import ImageWork, WithEncoding
from crosslens.ingest.streaming import in_commits, in_threads
from crosslens.progress import Advance
from crosslens.records import Floats

type BatchWork[Input, Result] = Callable[[Encoder, list[Input]], list[Result]]
TEXTS_PER_IMAGE = 4
"""How many texts cost about as much as one image."""
MOMENTS_PER_VIDEO = 10
"""A guess, by which a device is chosen."""
_WORTH_PROCESSES = 200  # images


@dataclass(frozen=True)
class Workers:
    """The encoder is loaded only when there is something to encode."""

    encoder: Callable[[], Encoder]
    device: str = "auto"
    weights: Mapping[Side, Path] = field(default_factory=dict)
    """What a tuned encoder was loaded from."""
    see_the_store: ClassVar = True

    def map[Input, Result](self, work: Callable[[Input], Result], inputs: Iterable[Input]) -> Iterator[Result]:
        """Yield, in order, the results of work that needs no encoder."""
        return in_threads(work, inputs)

    def run[Input, Result](
        self,
        work: BatchWork[Input, Result],
        inputs: Iterable[Input],
        count: int,
        advance: Advance,
        *,
        per_image: int = 1,
    ) -> Iterator[list[Result]]:
        """Yield the results of `count` inputs in order, a commit's worth at a time."""
        encoder = on_device(self.encoder(), self.device, count // per_image)
        return in_commits(partial(work, encoder), inputs, encoder.batch_size * per_image, advance)

    def run_on_images[Input, Result](
        self, work: ImageWork[Input, Result], inputs: Iterable[Input], count: int, advance: Advance
    ) -> Iterator[list[WithEncoding[Result]]]:
        """Do as `run` does. For a GPU, the images are read in other processes."""
        encoder = on_device(self.encoder(), self.device, count)
        if not encoder.on_gpu or count < _WORTH_PROCESSES:
            yield from in_commits(partial(work, encoder), inputs, encoder.batch_size, advance)
            return
        from crosslens.ingest.decoders import in_processes

        with in_processes(work, encoder) as staged:
            yield from in_commits(staged, inputs, encoder.batch_size, advance)

    def run_on_videos[Input, Result](
        self, work: BatchWork[Input, Result], inputs: list[Input], advance: Advance
    ) -> Iterator[list[Result]]:
        """Do as `run` does, with a few videos at a time, and a commit for each."""
        from crosslens.media import isolation

        encoder = on_device(self.encoder(), self.device, len(inputs) * MOMENTS_PER_VIDEO)
        pool = ThreadPoolExecutor(isolation.PROCESSES)
        try:
            batches = ([one] for one in inputs)
            for results in pool.map(partial(work, encoder), batches, buffersize=4 * isolation.PROCESSES):
                advance(1)
                yield results
        except BaseException:  # such as Ctrl-C, which must not wait for the end of a film
            pool.shutdown(wait=False, cancel_futures=True)
            isolation.interrupt()
            raise
        pool.shutdown()


def encode_texts(encoder: Encoder, inputs: list[tuple[bytes, str]]) -> list[tuple[bytes, Floats]]:
    """Pair each text's hash with its vector."""
    digests, texts = zip(*inputs, strict=True)
    return list(zip(digests, encoder.encode_texts(texts), strict=True))
