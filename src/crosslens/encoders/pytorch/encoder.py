"""Runs any encoder's towers in PyTorch, in half precision."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crosslens.encoders.base import Encoder, Side, unit
from crosslens.encoders.framing import Framing, Pixels
from crosslens.encoders.pytorch.cuda import Feeder, Network, Replayed
from crosslens.encoders.pytorch.tower import Tower
from crosslens.records import Floats
from crosslens.regions import Regions


def gpus() -> list[str]:
    """Name the devices besides the CPU."""
    names = []
    if torch.cuda.is_available() and torch.cuda.device_count():
        names += ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        names.append("mps")
    return names


class _Pass(NamedTuple):
    """What is computed for a batch."""

    side: Side
    grid: bool = False
    regions: bool = False
    precision: torch.dtype = torch.float16


class TorchEncoder(Encoder):
    """Shares `base`'s preprocessing, tokens and spec, so its vectors can be searched by `base` on any processor.

    Several threads may each hand over a batch. The device takes them in turn.
    """

    batch_size = 64
    on_gpu = True

    def __init__(self, base: Encoder, device: str) -> None:
        self.spec = base.spec
        self._base = base
        self._device = torch.device(device)
        self._feeder = Feeder(self._device) if self._device.type == "cuda" else None
        self._turn = threading.Lock()
        self._towers: dict[tuple[Side, torch.dtype], Tower | None] = {}
        self._networks: dict[_Pass, Network] = {}

    def loaded(self) -> TorchEncoder:
        """Load the image tower now, raising if that cannot be done."""
        self._tower("image", torch.float16)
        return self

    @property
    def framing(self) -> Framing:
        """As `base`'s."""
        return self._base.framing

    def prepare(self) -> None:
        """Get `base` ready to answer queries."""
        self._base.prepare()

    def fits(self, text: str) -> bool:
        """As `base`'s."""
        return self._base.fits(text)

    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""
        return self.encode_views(batch, grid=False, regions=False)[0][:, 0]

    def encode_grid(self, batch: Sequence[Pixels]) -> Floats:
        """Return each image's vector and those of its cells."""
        return self.encode_views(batch, grid=True, regions=False)[0]

    def encode_views(self, batch: Sequence[Pixels], *, grid: bool, regions: bool) -> tuple[Floats, Regions | None]:
        """Run the image tower once."""
        has_regions = regions and self._base.region_basis is not None
        views, *parts = self._run(_Pass("image", grid, has_regions), batch)
        return unit(views), Regions.quantised(*parts) if parts else None

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""
        with self._turn:
            has_network = self._tower("text", torch.float16) is not None
        if not has_network:
            return self._base.encode_texts(texts)
        (vectors,) = self._run(_Pass("text"), list(self._base.text_inputs(texts)))
        return unit(vectors[:, 0])

    @torch.inference_mode()
    def _run(self, kind: _Pass, batch: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        with self._turn:
            if kind not in self._networks:
                self._networks[kind] = self._network(kind)
        network = self._networks[kind]
        if self._feeder:
            outputs = self._feeder.run(network, batch)
        else:
            with self._turn:
                inputs = torch.from_numpy(np.stack(batch)).to(self._device)
                outputs = [output.cpu().numpy() for output in network(inputs)]
        if kind.precision == torch.float16 and not np.isfinite(outputs[0]).all():  # some models overflow float16
            return self._run(kind._replace(precision=torch.float32), batch)
        return outputs

    def _tower(self, side: Side, precision: torch.dtype) -> Tower | None:
        if (side, precision) not in self._towers:
            tower = self._base.tower(side)
            self._towers[side, precision] = tower.to(self._device, precision) if tower else None
        return self._towers[side, precision]

    def _network(self, kind: _Pass) -> Network:
        tower = self._tower(kind.side, kind.precision)
        assert tower
        basis = torch.tensor(self._base.region_basis, device=self._device) if kind.regions else None

        def network(inputs: Tensor) -> tuple[Tensor, ...]:
            views, *parts = (
                (tower(inputs, kind.grid),) if basis is None else tower.views_and_regions(inputs, kind.grid, basis)
            )
            return views.float(), *parts

        return Replayed(network, self.batch_size) if self._feeder and tower.has_fixed_kernels else network
