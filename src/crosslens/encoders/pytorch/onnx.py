"""Exporting networks to ONNX."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crosslens.encoders.base import unit
from crosslens.encoders.pytorch.tower import Tower
from crosslens.encoders.runtime import FLOAT32, ov
from crosslens.errors import EncoderError

_MIN_COSINE = 0.999


def to_onnx(network: nn.Module, inputs: tuple[Any, ...], dynamic_shapes: Any) -> torch.onnx.ONNXProgram:
    """Export quietly. The graph's inputs are named by position."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.level = logging.ERROR
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                inputs,
                input_names=[f"input_{index}" for index, value in enumerate(inputs) if isinstance(value, Tensor)],
                dynamic_shapes=dynamic_shapes,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    finally:
        logger.level = level
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program


def _example(tower: Tower, rows: int) -> Tensor:
    random = torch.Generator().manual_seed(rows)
    if not tower.tokenizer:
        crop = tower.input_config["crop"]
        return torch.randint(256, (rows, crop, crop, 3), generator=random, dtype=torch.uint8)
    token_ids = [torch.tensor(tower.tokenizer.encode("a dog in the sun " * (row + 1)).ids) for row in range(rows)]
    return nn.utils.rnn.pad_sequence(token_ids, batch_first=True, padding_value=-1)


@torch.no_grad()
def export_tower(tower: Tower, folder: Path) -> None:
    """Write the files that `ExportedTower` reads, having checked the graph on a batch of another shape."""
    dynamic_axes = {0: torch.export.Dim.DYNAMIC}  # the batch
    if tower.tokenizer:
        dynamic_axes[1] = torch.export.Dim.DYNAMIC  # the text's length
    try:
        to_onnx(tower, (_example(tower, 2), True), (dynamic_axes, None)).save(folder / "graph.onnx")
        inputs = _example(tower, 3)
        exported = ov.Core().compile_model(folder / "graph.onnx", "CPU", FLOAT32)(inputs.numpy())[0]
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise EncoderError(f"This encoder cannot be exported to ONNX ({cause}). Choose another.") from error
    expected = tower(inputs, True).numpy()
    largest_distance = np.linalg.norm(unit(exported) - unit(expected), axis=-1).max()
    agrees = largest_distance**2 < 2 - 2 * _MIN_COSINE  # false for NaN too
    if not agrees:
        raise EncoderError("The exported encoder disagrees with PyTorch. Upgrade torch and onnxscript.")
    (folder / "about.json").write_text(json.dumps(tower.input_config))
    if tower.tokenizer:
        tower.tokenizer.save(str(folder / "tokenizer.json"))
