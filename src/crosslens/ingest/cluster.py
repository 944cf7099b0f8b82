"""Runs the same decoding and encoding on Ray Data. The calling process stays the one writer."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from crosslens import encoders
from crosslens.cores import THREADS
from crosslens.encoders.base import Encoder, Side
from crosslens.encoders.choice import weights_file
from crosslens.encoders.devices import on_device
from crosslens.errors import EncoderError
from crosslens.files import cache_folder, replacing
from crosslens.ingest.crashes import MOST_CRASHES, despite_crashes, start_counting
from crosslens.ingest.encoding import ImageWork, WithEncoding
from crosslens.ingest.ray_session import LOCAL
from crosslens.ingest.streaming import ahead, batched, gathered
from crosslens.ingest.workers import BatchWork, Workers
from crosslens.progress import Advance

_CPU_BLOCK, _GPU_BLOCK = 32, 2048  # images; a killed worker loses the blocks that it held
_ROUND = 1 << 19  # images; this bounds the driver's memory, and each round starts its own actors
_CORES_PER_GPU = 16
_TASKS_PER_CORE = 4
_PASSED_ON = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION")  # each node has its own credentials


@dataclass(frozen=True)
class _ActorConfig:
    """An actor's settings. `weights` has the name and bytes of each tuned side."""

    load: Callable[[], Encoder]
    weights: dict[Side, tuple[str, bytes]]
    device: str
    environment: dict[str, str]


class _Actor:
    """Loads the encoder once, then takes blocks of inputs."""

    def __init__(self, config: _ActorConfig, work: BatchWork[Any, Any], per_image: int, attempts: Any) -> None:
        os.environ.update(config.environment)
        files = {side: weights_file(cache_folder(), name) for side, (name, _) in config.weights.items()}
        for side, (_, content) in config.weights.items():
            with replacing(files[side]) as draft:
                draft.write_bytes(content)
        encoder = config.load()
        if files:
            encoder = encoder.tuned(files)
        encoder = on_device(encoder, config.device, _GPU_BLOCK)
        self._work, self._batch_size = partial(work, encoder), encoder.batch_size * per_image
        self._attempts, self._give_up = attempts, _giving_up(work)

    def __call__(self, row: dict[str, Any]) -> dict[str, bytes]:
        inputs = pickle.loads(row["block"])
        results = despite_crashes(self._attempts, int(row["number"]), inputs, self._run, self._give_up)
        return {"block": pickle.dumps(results)}

    def _run(self, inputs: Sequence[Any]) -> list[Any]:
        return [result for batch in ahead(self._work, inputs, self._batch_size) for result in batch]


def _giving_up(work: BatchWork[Any, Any]) -> Callable[[Any], Any] | None:
    """Only an image is skipped. A video's decoder has a process of its own, and a text has no decoder."""
    unread = work.unread if isinstance(work, ImageWork) else None
    return (lambda one: (unread(one), None)) if unread else None


def _task[Input, Result](environment: dict[str, str], work: Callable[[Input], Result], one: Input) -> Result:
    os.environ.update(environment)
    return work(one)


@contextmanager
def _plain_errors() -> Iterator[None]:
    import ray

    try:
        yield
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise EncoderError(f"A Ray worker failed ({cause}). Put that right and run again; it resumes.") from error


@dataclass(frozen=True)
class Cluster(Workers):
    """One actor for each GPU if the cluster has any, and else one for each core."""

    address: str = LOCAL
    see_the_store: ClassVar = False

    def map[Input, Result](self, work: Callable[[Input], Result], inputs: Iterable[Input]) -> Iterator[Result]:
        """Run a task for each input, a bounded number ahead."""
        import ray

        task, environment = ray.remote(max_retries=MOST_CRASHES)(_task), self._environment(1)
        remaining, running = iter(inputs), deque[Any]()
        most = _TASKS_PER_CORE * max(int(ray.cluster_resources().get("CPU", 0)), 1)
        with _plain_errors():
            while True:
                running.extend(task.remote(environment, work, one) for one in islice(remaining, most - len(running)))
                if not running:
                    return
                yield ray.get(running.popleft())

    def run[Input, Result](
        self,
        work: BatchWork[Input, Result],
        inputs: Iterable[Input],
        count: int,
        advance: Advance,
        *,
        per_image: int = 1,
    ) -> Iterator[list[Result]]:
        """Yield the results in order, so that the collection ends up as a local run would leave it."""
        return gathered(self._results(work, inputs, per_image), advance)

    def run_on_images[Input, Result](
        self, work: ImageWork[Input, Result], inputs: Iterable[Input], count: int, advance: Advance
    ) -> Iterator[list[WithEncoding[Result]]]:
        """Do as `run` does."""
        return self.run(work, inputs, count, advance)

    def run_on_videos[Input, Result](
        self, work: BatchWork[Input, Result], inputs: list[Input], advance: Advance
    ) -> Iterator[list[Result]]:
        """Do as `run` does, with a video to a block."""
        return gathered(self._results(work, inputs, 1, block_size=1), advance)

    def _pool(self) -> tuple[int, int, int]:
        """Return the number of actors, and the cores and GPUs of each."""
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if self.device != "cpu" and (with_gpus := [node for node in nodes if node.get("GPU")]):
            cores = min(_CORES_PER_GPU, *(node.get("CPU", 0) // node["GPU"] for node in with_gpus))
            return int(sum(node["GPU"] for node in with_gpus)), int(cores), 1
        if self.device not in ("auto", "cpu") or not (cpus := sum(node.get("CPU", 0) for node in nodes)):
            raise EncoderError(f"The Ray cluster has nothing to run --device {self.device} on. Add a node that has.")
        return int(cpus), 1, 0

    def _environment(self, cores: int) -> dict[str, str]:
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment[THREADS] = str(max(cores, 1))
        if self.address == LOCAL:
            environment["HOME"] = str(Path.home())
        return environment

    def _actor_config(self, cores: int, gpus: int) -> _ActorConfig:
        spec = self.encoder().spec
        return _ActorConfig(
            partial(encoders.load_encoder, spec.name, spec.revision, spec.preset),
            {side: (path.parent.name, path.read_bytes()) for side, path in self.weights.items()},
            self.device.partition(":")[0] if gpus else "cpu",
            self._environment(cores),
        )

    def _results[Input, Result](
        self, work: BatchWork[Input, Result], inputs: Iterable[Input], per_image: int, block_size: int = 0
    ) -> Iterator[list[Result]]:
        import ray

        actors, cores, gpus = self._pool()
        block_size = block_size or (_GPU_BLOCK if gpus else _CPU_BLOCK)
        attempts = start_counting()
        blocks = (
            {"number": number, "block": pickle.dumps(block)}
            for number, block in enumerate(batched(inputs, block_size * per_image))
        )
        while rows := list(islice(blocks, _ROUND // block_size)):
            size = min(actors, len(rows))
            results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
                _Actor,
                fn_constructor_args=(self._actor_config(cores, gpus), work, per_image, attempts),
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
                num_cpus=cores,
                num_gpus=gpus,
            )
            with _plain_errors():
                for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                    yield from map(pickle.loads, batch["block"].to_pylist())
