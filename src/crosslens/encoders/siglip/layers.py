"""The affine layers of a tower, at each precision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosslens.encoders.runtime import ops
from crosslens.records import Floats

Node = Any
"""An OpenVINO graph node."""

FRAGILE = {f"encoder.layers.0.{name}" for name in ("self_attn.out_proj", "mlp.fc1", "mlp.fc2")}
"""In the vision tower, rounding these costs more accuracy than rounding all the other blocks together."""


@dataclass(frozen=True)
class Affine:
    """y = x Wᵀ + b, named so that calibration statistics can refer to its input."""

    name: str
    weight: Floats
    bias: Floats


def _round_rows(weight: Floats, largest: int) -> tuple[Node, Floats]:
    """Round each row to whole multiples of its own step. Return the graph's weights and their values."""
    step = np.maximum(np.abs(weight).max(axis=1, keepdims=True), 1e-12) / largest
    whole = np.rint(weight / step)
    return ops.multiply(ops.convert(ops.constant(whole.astype(np.int8)), "f32"), step), whole * step


def _apply(x: Node, weight: Node, bias: Floats) -> Node:
    return ops.add(ops.matmul(x, weight, False, True), bias.astype(np.float32))


class FloatLayers:
    """Layers as the checkpoint has them."""

    def affine(self, x: Node, layer: Affine) -> Node:
        """Apply one layer."""
        return _apply(x, ops.constant(np.ascontiguousarray(layer.weight)), layer.bias)

    def mlp(self, x: Node, up: Affine, down: Affine) -> Node:
        """Apply two layers with a GELU between them."""
        return self.affine(ops.gelu(self.affine(x, up), "tanh"), down)


class Int8Weights(FloatLayers):
    """8-bit weights. OpenVINO quantises the activations at run time, so no statistics are needed."""

    def affine(self, x: Node, layer: Affine) -> Node:
        """Apply one layer."""
        if layer.name in FRAGILE:
            return super().affine(x, layer)
        return _apply(x, _round_rows(layer.weight, 127)[0], layer.bias)


class CalibratedInt8(FloatLayers):
    """8-bit weights and activations, with each input channel's range known in advance.

    Plain 8-bit rounding ruins SigLIP, because a few channels peak hundreds of times higher than the rest.
    So every channel gets its own offset and step, with the burden shared between activations and weights
    as in SmoothQuant (Xiao et al. 2023), and the wildest hidden units of an MLP take a narrow float path.

    `statistics` maps a layer's name to the (lowest, mean, highest) of its input, shaped (3, channels).
    A layer that it leaves out stays in float.
    """

    SMOOTHING = 0.6
    WILD_RANGE = 6.0  # times the range of a typical hidden unit
    FLOAT_UNITS = 32

    def __init__(self, statistics: Mapping[str, Floats], *, weight_bits: int = 8) -> None:
        self._statistics = {name: rows.astype(np.float32) for name, rows in statistics.items()}
        self._largest_weight = 2 ** (weight_bits - 1) - 1

    def affine(self, x: Node, layer: Affine) -> Node:
        """Apply one layer."""
        if layer.name not in self._statistics:
            return super().affine(x, layer)
        return self._quantised(x, layer, self._statistics[layer.name])

    def mlp(self, x: Node, up: Affine, down: Affine) -> Node:
        """Apply two layers with a GELU between them."""
        if down.name not in self._statistics:
            return super().mlp(x, up, down)
        low, _, high = statistics = self._statistics[down.name]
        spread = high - low
        if spread.max() < self.WILD_RANGE * np.quantile(spread, 0.9):
            return super().mlp(x, up, down)
        tame, wild = np.split(np.argsort(spread), [-self.FLOAT_UNITS])

        def only(units: Any, bias: Floats) -> tuple[Affine, Affine]:
            narrow_up = Affine(up.name, up.weight[units], up.bias[units])
            return narrow_up, Affine(down.name, down.weight[:, units], bias)

        tame_up, tame_down = only(tame, down.bias)
        hidden = ops.gelu(self.affine(x, tame_up), "tanh")
        exact = FloatLayers().mlp(x, *only(wild, np.zeros_like(down.bias)))
        return ops.add(self._quantised(hidden, tame_down, statistics[:, tame]), exact)

    def _quantised(self, x: Node, layer: Affine, statistics: Floats) -> Node:
        low, mean, high = statistics
        # A unit that calibration never saw fire still gets room to.
        spread = np.maximum(high - low, np.quantile(high - low, 0.25) + 1e-3)
        reach = np.maximum(np.abs(layer.weight).max(axis=0), 1e-6)
        smoothed = spread**self.SMOOTHING / reach ** (1 - self.SMOOTHING)
        step = smoothed * (spread / smoothed).max() / 255
        # Spare levels go to the side with the longer tail, and zero, the commonest value, is exact.
        below = (mean - low + 1e-6) / (high - low + 2e-6)
        floor = np.floor(mean / step - 255 * below) * step
        # Per-channel bounds on the FakeQuantize itself compile without complaint and give wrong results.
        scaled = ops.add(ops.multiply(x, 1 / step[None, None]), (-floor / step)[None, None])
        levels = ops.fake_quantize(scaled, *np.array([0, 255, 0, 255], np.float32), 256)
        weight, rounded = _round_rows(layer.weight * step, self._largest_weight)
        # Chosen so that the mean input gives exactly the mean output, whatever the rounding did.
        bias = layer.bias + layer.weight @ mean - rounded @ ((mean - floor) / step)
        return _apply(levels, weight, bias)
