"""Turns a trained method into ONNX graphs, each checked against PyTorch before it is kept."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crosslens.encoders.pytorch.onnx import to_onnx
from crosslens.errors import ModelError
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.models.pipeline import Pipeline
from crosslens.training.method import Method

# Batch sizes differ, so that a size frozen into a graph is caught.
_TRACED = (2, 3)
_CHECKED = (5, 4)


class _Graph(nn.Module):
    def __init__(self, method: Method, function: Callable[..., Any]) -> None:
        super().__init__()
        self.method = method
        self.function = function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def _examples(method: Method, name: str, sizes: tuple[int, int]) -> tuple[Tensor, ...]:
    first, second = (torch.arange(size) % len(method.data) for size in sizes)
    if name == "pair":
        graphs = method.graphs()
        queries = graphs["query_state"](*method.examples("query_state", first))
        items = graphs["item_state"](*method.examples("item_state", second))
        return queries, items
    return method.examples(name, first)


@torch.no_grad()
def exported(method: Method) -> Pipeline:
    """Return the method's pipeline as it will be saved and served."""
    in_torch = method.eval().pipeline()
    graphs = method.inherited()
    for name, function in method.graphs().items():
        module = _Graph(method, function).eval()
        graphs[name] = OnnxGraph(_to_onnx(module, _examples(method, name, _TRACED), shared_batch=name != "pair"))
        inputs = [example.cpu().numpy() for example in _examples(method, name, _CHECKED)]
        for actual, expected in zip(graphs[name](*inputs), in_torch.graphs[name](*inputs), strict=True):
            if actual.shape != expected.shape or not np.allclose(
                actual, expected, atol=2e-3 * max(1, np.abs(expected).max())
            ):
                raise ModelError(f"The exported {name} graph disagrees with PyTorch. Upgrade torch and onnxscript.")
    return Pipeline(graphs, in_torch.config)


def _to_onnx(graph: _Graph, inputs: tuple[Tensor, ...], *, shared_batch: bool) -> bytes:
    batches = [torch.export.Dim(f"batch_{0 if shared_batch else position}") for position in range(len(inputs))]
    program = to_onnx(
        graph, tuple(example.contiguous() for example in inputs), (tuple({0: batch} for batch in batches),)
    )
    return bytes(program.model_proto.SerializeToString())
