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

_AGREEMENT = 0.999


def to_onnx(network: nn.Module, inputs: tuple[Any, ...], dynamic_shapes: Any) -> torch.onnx.ONNXProgram:
    """Export quietly. The graph's inputs are named by position."""
    chatter = logging.getLogger("torch.onnx")
    level, chatter.level = chatter.level, logging.ERROR
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                inputs,
                input_names=[f"input_{place}" for place, one in enumerate(inputs) if isinstance(one, Tensor)],
                dynamic_shapes=dynamic_shapes,
                dynamo=True,
                optimize=False,
                verbose=False,
            )
    finally:
        chatter.level = level
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program


def _example(tower: Tower, rows: int) -> Tensor:
    random = torch.Generator().manual_seed(rows)
    if not tower.tokenizer:
        return torch.randint(
            256, (rows, tower.about["crop"], tower.about["crop"], 3), generator=random, dtype=torch.uint8
        )
    lists = [torch.tensor(tower.tokenizer.encode("a dog in the sun " * (row + 1)).ids) for row in range(rows)]
    return nn.utils.rnn.pad_sequence(lists, batch_first=True, padding_value=-1)


@torch.no_grad()
def export_tower(tower: Tower, folder: Path) -> None:
    """Write the files that `exported.ExportedTower` reads, having checked the graph on a batch of another shape."""
    free = dict.fromkeys(range(2 if tower.tokenizer else 1), torch.export.Dim.DYNAMIC)
    try:
        to_onnx(tower, (_example(tower, 2), True), (free, None)).save(folder / "graph.onnx")
        inputs = _example(tower, 3)
        exported = ov.Core().compile_model(folder / "graph.onnx", "CPU", FLOAT32)(inputs.numpy())[0]
    except (RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise EncoderError(f"This encoder cannot be exported to ONNX ({cause}). Choose another.") from error
    if not np.linalg.norm(unit(exported) - unit(tower(inputs, True).numpy()), axis=-1).max() ** 2 < 2 - 2 * _AGREEMENT:
        raise EncoderError("The exported encoder disagrees with PyTorch. Upgrade torch and onnxscript.")
    (folder / "about.json").write_text(json.dumps(tower.about))
    if tower.tokenizer:
        tower.tokenizer.save(str(folder / "tokenizer.json"))
