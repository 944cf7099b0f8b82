"""Chooses the fastest precision that agrees with float32 on this processor."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from crosslens.encoders.base import unit
from crosslens.encoders.runtime import FLOAT32, ops, ov
from crosslens.encoders.siglip.layers import Affine, CalibratedInt8, FloatLayers, Int8Weights

log = logging.getLogger(__name__)

STATISTICS = Path(__file__).with_name("statistics")
AGREEMENT = 0.99
"""The least mean cosine to float32, on the probes, at which a precision is trusted."""


def sums_overflow() -> bool:
    """Say whether pairs of byte products are summed in 16 bits, as on x86 without VNNI.

    Only 7-bit weights cannot overflow those. The probes seldom make them overflow, but photos do.
    """
    width = 64
    inputs = ops.parameter([1, width, width], np.float32)
    ranges = np.array([0, 0.5, 1], np.float32)[:, None].repeat(width, axis=1)
    layer = Affine("sum", np.ones((width, width), np.float32), np.zeros(width, np.float32))
    model = ov.Model([CalibratedInt8({"sum": ranges}).affine(inputs, layer)], [inputs])
    sums = ov.Core().compile_model(model, "CPU", FLOAT32)(np.ones((1, width, width), np.float32))[0]
    return not np.allclose(sums, width, rtol=0.05)


def precisions(statistics_name: str) -> Iterator[tuple[str, FloatLayers, dict[str, Any]]]:
    """Yield the name, layers and OpenVINO settings of each precision below float32, fastest first."""
    path = STATISTICS / f"{statistics_name}.safetensors"
    if path.exists():
        statistics = load_file(path)
        if not sums_overflow():
            yield "int8", CalibratedInt8(statistics), {}
            yield "int8, the rest in float32", CalibratedInt8(statistics), FLOAT32
        yield "int8 with 7-bit weights", CalibratedInt8(statistics, weight_bits=7), FLOAT32
    yield "int8 at run time", Int8Weights(), FLOAT32 | {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}
    yield "the processor's own float type", FloatLayers(), {}


def compile_checked(
    build: Callable[[FloatLayers], ov.Model],
    statistics_name: str,
    probes: NDArray[Any],
    settings: dict[str, Any],
) -> tuple[str, dict[str, Any], ov.CompiledModel]:
    """Return the first precision that passes the check, its settings, and the tower compiled in it."""

    def compile_in(layers: FloatLayers, precision: dict[str, Any]) -> ov.CompiledModel:
        return ov.Core().compile_model(build(layers), "CPU", settings | precision)

    expected = unit(compile_in(FloatLayers(), FLOAT32)(probes)[0])
    for name, layers, precision in precisions(statistics_name):
        try:
            compiled = compile_in(layers, precision)
            agreement = np.sum(unit(compiled(probes)[0]) * expected, axis=-1).mean()
        except RuntimeError:
            log.info("This processor cannot run %s; stepping down.", name)
            continue
        if agreement >= AGREEMENT:
            return name, precision, compiled
        log.info("On this processor %s disagrees with float32 (cosine %.3f); stepping down.", name, agreement)
        del compiled
    return "float32", FLOAT32, compile_in(FloatLayers(), FLOAT32)
