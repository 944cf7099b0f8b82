"""Runs the same decoding and encoding on Ray Data. The calling process stays the one writer."""

import logging
import os
import pickle
import secrets
import site
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

from crosslens import encoders
from crosslens.cores import THREADS
from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import weights_file
from crosslens.encoders.devices import on_device
from crosslens.errors import EncoderError, require_extra
from crosslens.files import cache_folder, replacing
from crosslens.ingest.streaming import Job, Result, ahead, batched, gathered
from crosslens.ingest.workers import Task, Workers
from crosslens.progress import Advance

LOCAL = "local"
_CPU_BLOCK, _GPU_BLOCK = 32, 2048  # images; a killed worker loses the blocks that it held
_BLOCKS_PER_ROUND = 16_384  # bounds the driver's memory. Each round starts its own actors.
_CORES_PER_GPU, _RETRIES = 16, 5
_PASSED_ON = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_REGION")  # each node has its own credentials


def _loaded(load: Callable[[], Encoder], weights: Any) -> Encoder:
    """Load an encoder on a worker, writing any tuned weights to that machine's cache."""
    import ray

    files = {}
    for side, (name, content) in ray.get(weights).items():
        files[side] = weights_file(cache_folder(), name)
        with replacing(files[side]) as draft:
            draft.write_bytes(content)
    return load().tuned(files) if files else load()


class _Actor:
    """Loads the encoder once, then takes blocks of jobs."""

    def __init__(
        self,
        load: Callable[[], Encoder],
        task: Task[Any, Any],
        per_image: int,
        device: str,
        environment: dict[str, str],
    ) -> None:
        os.environ.update(environment)
        encoder = on_device(load(), device, _GPU_BLOCK)
        self._work, self._batch_size = partial(task, encoder), encoder.batch_size * per_image

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        batches = ahead(self._work, pickle.loads(row["block"]), self._batch_size)
        return {"block": pickle.dumps([result for batch in batches for result in batch])}


@dataclass(frozen=True)
class Cluster(Workers):
    """One actor for each GPU if the cluster has any, and else one for each core."""

    address: str = LOCAL
    see_the_store: ClassVar = False

    def run(
        self, task: Task[Job, Result], jobs: Iterable[Job], count: int, advance: Advance, *, per_image: int = 1
    ) -> Iterator[list[Result]]:
        """Yield the results in order, so that the collection ends up as a local run would leave it."""
        return gathered(self._results(task, jobs, per_image), advance)

    def _results(self, task: Task[Job, Result], jobs: Iterable[Job], per_image: int) -> Iterator[list[Result]]:
        import ray

        spec, resources = self.encoder().spec, ray.cluster_resources()
        gpus, cpus = 0 if self.device == "cpu" else int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
        if not cpus or (self.device not in ("auto", "cpu") and not gpus):
            raise EncoderError(f"The Ray cluster has no {'GPU' if cpus else 'CPU'}. Add a node that has one.")
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        cores = int(min(_CORES_PER_GPU, *(node.get("CPU", 0) // node["GPU"] for node in nodes))) if gpus else 1
        environment = {THREADS: str(max(cores, 1))} | ({"HOME": str(Path.home())} if self.address == LOCAL else {})
        environment |= {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        load = partial(encoders.load_encoder, spec.name, spec.revision, spec.preset)
        weights = ray.put({side: (path.parent.name, path.read_bytes()) for side, path in self.weights.items()})
        blocks = batched(jobs, (_GPU_BLOCK if gpus else _CPU_BLOCK) * per_image)
        while rows := [
            {"block": pickle.dumps(block)} for block in islice(blocks, _BLOCKS_PER_ROUND // (64 if gpus else 1))
        ]:
            size = min(gpus or cpus, len(rows))
            results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(
                _Actor,
                fn_constructor_args=(
                    partial(_loaded, load, weights),
                    task,
                    per_image,
                    ("auto" if self.device == "auto" else "cuda") if gpus else "cpu",
                    environment,
                ),
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=size, max_size=size),
                num_cpus=cores,
                num_gpus=min(gpus, 1),
                max_task_retries=_RETRIES,
            )
            try:
                for batch in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                    yield from map(pickle.loads, batch["block"].to_pylist())
            except ray.exceptions.RayError as error:
                cause = str(error).strip().rpartition("\n")[2]
                raise EncoderError(
                    f"A Ray worker failed ({cause}). Put that right and run again; it resumes."
                ) from error


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster, or start one that listens on loopback only. A caller's own connection is left as it is."""
    require_extra("ray")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    with ExitStack() as stack:
        if address == LOCAL:
            stack.enter_context(_environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"))
        import ray
        import ray.data

        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
            if address == LOCAL:
                stack.enter_context(_environment(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex()))
                home = quiet_home(stack.enter_context(tempfile.TemporaryDirectory()))
                with _environment(HOME=home, PYTHONUSERBASE=site.getuserbase()):
                    ray.init(LOCAL, include_dashboard=False, object_store_memory=1 << 29, **quiet)
            else:
                try:
                    ray.init(address, **quiet)
                except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
                    cause = str(error).strip().partition("\n")[0]
                    raise EncoderError(
                        f"Cannot join the Ray cluster at {address} ({cause}). Check the address."
                    ) from error
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        yield


def quiet_home(folder: str) -> str:
    """Fill a home folder for Ray's head. Without this file it asks three clouds' metadata services where it is."""
    Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
    return folder


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})
