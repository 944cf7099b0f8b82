"""Converts pixels whose colours are given by ITU-T H.273's code points, as videos' and some images' are, to sRGB."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from crosslens.records import Floats

_PQ, _HLG = 16, 18
_DIFFUSE_WHITE, _HLG_PEAK = 203, 1000  # cd/m², from ITU-R BT.2408
_KNEE = 0.7
"""The share of diffuse white up to which light is kept as it is. All that is brighter shares the rest."""
_TO_BT709 = {
    9: ((1.6605, -0.5876, -0.0728), (-0.1246, 1.1329, -0.0083), (-0.0182, -0.1006, 1.1187)),  # BT.2020
    12: ((1.2249, -0.2249, 0), (-0.0421, 1.0421, 0), (-0.0196, -0.0786, 1.0983)),  # Display P3
}
_BT2020_LUMINANCE = np.array((0.2627, 0.678, 0.0593), np.float32)


class CodePoints(NamedTuple):
    """The numbers of the colour primaries and of the transfer characteristics."""

    primaries: int
    transfer: int

    @property
    def is_srgb(self) -> bool:
        """Whether the pixels can be shown as they are."""
        return self.transfer not in (_PQ, _HLG) and self.primaries not in _TO_BT709


def tone_mapped(image: Image.Image, colours: CodePoints) -> Image.Image:
    """Return an RGB image as a standard screen shows it."""
    if colours.is_srgb:
        return image
    light = _linear(np.linspace(0, 1, 256, dtype=np.float32), colours.transfer)[np.asarray(image)]
    if colours.transfer == _HLG:  # the display's gamma of 1.2 acts on the luminance
        light *= (light @ _BT2020_LUMINANCE)[..., None] ** 0.2 * (_HLG_PEAK / _DIFFUSE_WHITE)
    if colours.primaries in _TO_BT709:
        light = (light @ np.array(_TO_BT709[colours.primaries], np.float32).T).clip(0)
    if colours.transfer in (_PQ, _HLG):
        light = _rolled_off(light)
    signal = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return Image.fromarray((255 * signal.clip(0, 1)).round().astype(np.uint8))


def _linear(signal: Floats, transfer: int) -> Floats:
    """The inverse curves of ITU-R BT.2100, and else of sRGB. For PQ, diffuse white comes out as 1."""
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        light = ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light *= 10_000 / _DIFFUSE_WHITE
    elif transfer == _HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return np.asarray(light, np.float32)


def _rolled_off(light: Floats) -> Floats:
    """Compress highlights by each pixel's brightest channel, which keeps its hue."""
    brightest = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(_KNEE)
    compressed = _KNEE + (1 - _KNEE) * np.tanh((brightest - _KNEE) / (1 - _KNEE))
    return np.asarray(light * (compressed / brightest)[..., None], np.float32)
