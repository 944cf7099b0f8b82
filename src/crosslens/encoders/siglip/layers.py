"""The affine layers of a tower, at each precision."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crosslens.encoders.runtime import ops
from crosslens.records import Floats

Node = Any
"""An OpenVINO graph node."""

SENSITIVE_LAYERS = {f"encoder.layers.0.{name}" for name in ("self_attn.out_proj", "mlp.fc1", "mlp.fc2")}
"""In the vision tower, quantising these costs more accuracy than quantising all the other blocks together."""


@dataclass(frozen=True)
class Affine:
    """y = x Wᵀ + b, named so that calibration statistics can refer to its input."""

    name: str
    weight: Floats
    bias: Floats


def _quantise_rows(weight: Floats, largest: int) -> tuple[Node, Floats]:
    """Quantise symmetrically with a step for each row. Return the graph's weights and their dequantised values."""
    step = np.maximum(np.abs(weight).max(axis=1, keepdims=True), 1e-12) / largest
    integers = np.rint(weight / step)
    node = ops.multiply(ops.convert(ops.constant(integers.astype(np.int8)), "f32"), step)
    return node, np.asarray(integers * step, np.float32)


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
        if layer.name in SENSITIVE_LAYERS:
            return super().affine(x, layer)
        weight, _ = _quantise_rows(layer.weight, 127)
        return _apply(x, weight, layer.bias)


class CalibratedInt8(FloatLayers):
    """8-bit weights and activations, with each input channel's range known in advance.

    Per-tensor 8-bit quantisation ruins SigLIP, because a few channels peak hundreds of times higher than the rest.
    So every channel gets its own offset and step, with the range split between activations and weights
    as in SmoothQuant (Xiao et al. 2023), and an MLP's outlier hidden units are computed in float.

    `statistics` maps a layer's name to the (lowest, mean, highest) of its input, shaped (3, channels).
    A layer that it leaves out stays in float.
    """

    SMOOTHING = 0.6
    OUTLIER_RANGE = 6.0  # times the range of a typical hidden unit
    OUTLIER_UNITS = 32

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
        statistics = self._statistics[down.name]
        low, _, high = statistics
        ranges = high - low
        if ranges.max() < self.OUTLIER_RANGE * np.quantile(ranges, 0.9):
            return super().mlp(x, up, down)
        regular, outliers = np.split(np.argsort(ranges), [-self.OUTLIER_UNITS])

        def sub_mlp(units: Any, bias: Floats) -> tuple[Affine, Affine]:
            narrow_up = Affine(up.name, up.weight[units], up.bias[units])
            return narrow_up, Affine(down.name, down.weight[:, units], bias)

        regular_up, regular_down = sub_mlp(regular, down.bias)
        hidden = ops.gelu(self.affine(x, regular_up), "tanh")
        outlier_up, outlier_down = sub_mlp(outliers, np.zeros_like(down.bias))
        in_float = FloatLayers().mlp(x, outlier_up, outlier_down)
        return ops.add(self._quantised(hidden, regular_down, statistics[:, regular]), in_float)

    def _quantised(self, x: Node, layer: Affine, statistics: Floats) -> Node:
        low, mean, high = statistics
        # A minimum range, because a unit that was inactive during calibration may be active later.
        ranges = np.maximum(high - low, np.quantile(high - low, 0.25) + 1e-3)
        weight_peaks = np.maximum(np.abs(layer.weight).max(axis=0), 1e-6)
        smoothed = ranges**self.SMOOTHING / weight_peaks ** (1 - self.SMOOTHING)
        step = smoothed * (ranges / smoothed).max() / 255
        # Spare levels go to the side with the longer tail, and zero, the commonest value, is exact.
        share_below_mean = (mean - low + 1e-6) / (high - low + 2e-6)
        offset = np.floor(mean / step - 255 * share_below_mean) * step
        # Per-channel bounds on the FakeQuantize itself compile without complaint and give wrong results.
        scaled = ops.add(ops.multiply(x, 1 / step[None, None]), (-offset / step)[None, None])
        levels = ops.fake_quantize(scaled, *np.array([0, 255, 0, 255], np.float32), 256)
        weight, dequantised = _quantise_rows(layer.weight * step, self._largest_weight)
        # Bias correction: the mean input gives exactly the mean output, whatever the rounding error.
        bias = layer.bias + layer.weight @ mean - dequantised @ ((mean - offset) / step)
        return _apply(levels, weight, bias)
