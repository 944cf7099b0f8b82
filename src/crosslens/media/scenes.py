"""Chooses the frames that stand for a video: one for each scene, and more for a long one. It knows no decoder."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from crosslens.records import Floats

PROBE_SECONDS = 0.5
SIDE = 32
MAX_MOMENTS = 2000
# Set by judgement, and checked by benchmarks/video.py on films of validation photos.
COLOUR_CHANGE = 0.3
LAYOUT_CHANGE = 30.0
LONGEST_SECONDS = 4.0

_BRIEF_SECONDS = 0.75  # a stretch below this is part of a fade or a swing
_RESTLESS_SECONDS = 1.5  # unless such stretches last this long together
_IDENTICAL = 12  # of 255, in every cell: more than noise and compression, and less than a bird on a lawn
_BLANK = 3.0  # a standard deviation
_ASSUMED_SECONDS = 7200  # for a video that does not give its length


@dataclass(frozen=True)
class Probe[Frame]:
    """A frame that is looked at. `cells` is its picture at `SIDE`×`SIDE`."""

    seconds: float
    frame: Frame
    cells: NDArray[np.int16]
    histogram: Floats
    layout: Floats

    @classmethod
    def of(cls, seconds: float, frame: Frame, picture: Image.Image) -> Probe[Frame]:
        """Sum a picture up."""
        cells = np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BOX), np.int16)
        histogram = np.bincount(((cells >> 6) @ (16, 4, 1)).ravel(), minlength=64) / SIDE**2
        layout = cells.reshape(4, SIDE // 4, 4, SIDE // 4, 3).mean(axis=(1, 3), dtype=np.float32)
        return cls(seconds, frame, cells, histogram.astype(np.float32), layout)

    def is_another_scene_than(self, other: Probe[Frame]) -> bool:
        """Compare colours and their coarse layout, neither of which a slow pan changes much."""
        colours = np.abs(self.histogram - other.histogram).sum() / 2
        return bool(colours > COLOUR_CHANGE or np.abs(self.layout - other.layout).mean() > LAYOUT_CHANGE)

    @property
    def is_blank(self) -> bool:
        """Whether it is black, white or grey all over."""
        return bool(self.cells.std() < _BLANK)


def chosen[Frame](probes: Iterable[Probe[Frame]], duration: float) -> Iterator[Probe[Frame]]:
    """Yield at most `MAX_MOMENTS` distinct probes, spread over the whole `duration`, and at least one."""
    kept, count, fallback = np.empty((MAX_MOMENTS, SIDE, SIDE, 3), np.int16), 0, None
    for stretch in _lasting(_stretches(probes)):
        middle = (stretch[0].seconds + stretch[-1].seconds) / 2
        fallback = fallback or stretch[0]
        if count > (MAX_MOMENTS - 1) * min(middle / (duration or _ASSUMED_SECONDS), 1):
            continue
        for probe in sorted(stretch, key=lambda probe: abs(probe.seconds - middle)):
            if not probe.is_blank and not _is_among(probe.cells, kept[:count]):
                kept[count], count = probe.cells, count + 1
                yield probe
                break
    if fallback and not count:
        yield fallback


def _is_among(cells: NDArray[np.int16], kept: NDArray[np.int16]) -> bool:
    middle_row = np.abs(kept[:, SIDE // 2] - cells[SIDE // 2]).max(axis=(1, 2))  # rules most out at little cost
    return bool((np.abs(kept[middle_row <= _IDENTICAL] - cells).max(axis=(1, 2, 3)) <= _IDENTICAL).any())


def _stretches[Frame](probes: Iterable[Probe[Frame]]) -> Iterator[tuple[list[Probe[Frame]], float]]:
    """Cut where the scene changes or has gone on long. Yield each stretch with the time at which it ends."""
    stretch: list[Probe[Frame]] = []
    for probe in probes:
        if stretch and (
            probe.seconds - stretch[0].seconds >= LONGEST_SECONDS - PROBE_SECONDS / 2
            or probe.is_another_scene_than(stretch[0])
        ):
            yield stretch, probe.seconds
            stretch = []
        stretch.append(probe)
    if stretch:
        yield stretch, stretch[-1].seconds + _BRIEF_SECONDS


def _lasting[Frame](stretches: Iterable[tuple[list[Probe[Frame]], float]]) -> Iterator[list[Probe[Frame]]]:
    """Leave out transitions."""
    brief: list[Probe[Frame]] = []
    for stretch, end in stretches:
        if end - stretch[0].seconds >= _BRIEF_SECONDS - 1e-6:
            brief = []
            yield stretch
            continue
        brief += stretch
        if end - brief[0].seconds > _RESTLESS_SECONDS:
            yield brief
            brief = []
