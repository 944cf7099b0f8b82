"""Keeps a CUDA device busy for several threads, at little cost to the processor."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Network = Callable[[Tensor], tuple[Tensor, ...]]


class Feeder:
    """Runs one batch at a time, while the next ones are copied to the device."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._uploads = torch.cuda.Stream(device)
        self._turn = threading.Lock()

    def run(self, network: Network, batch: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Return the network's outputs for the stacked batch."""
        element_type = torch.from_numpy(np.empty(0, batch[0].dtype)).dtype
        pinned = torch.empty((len(batch), *batch[0].shape), dtype=element_type, pin_memory=True)
        np.stack(batch, out=pinned.numpy())
        with self._turn, torch.cuda.device(self._device):
            with torch.cuda.stream(self._uploads):
                inputs = pinned.to(self._device, non_blocking=True)
            stream = torch.cuda.current_stream()
            stream.wait_stream(self._uploads)
            inputs.record_stream(stream)
            outputs = [output.to("cpu", non_blocking=True) for output in network(inputs)]
            done = torch.cuda.Event(blocking=True)  # by default a waiting thread spins, taking a core from decoding
            done.record()
        done.synchronize()
        return [output.numpy().copy() for output in outputs]


class Replayed:
    """A network whose kernels are recorded as a CUDA graph at its first call, for batches of up to `size`.

    Launching them one by one, Python would wait for its global lock hundreds of times in each batch.
    Each call overwrites the outputs of the last.
    """

    def __init__(self, network: Network, size: int) -> None:
        self._network, self._size = network, size
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, inputs: Tensor) -> tuple[Tensor, ...]:
        """Run the network."""
        if len(inputs) > self._size:
            return self._network(inputs)
        if self._graph is None:
            self._inputs = inputs.new_zeros(self._size, *inputs.shape[1:])
            self._network(self._inputs)  # the libraries set themselves up on first use, which cannot be recorded
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"):
                self._outputs = self._network(self._inputs)
            self._graph = graph
        self._inputs[: len(inputs)] = inputs
        self._graph.replay()
        return tuple(output[: len(inputs)] for output in self._outputs)
