"""Runs any encoder's towers in PyTorch, in half precision."""

import functools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from crosslens.encoders.base import Encoder, Pixels, Side, unit
from crosslens.records import Floats
from crosslens.regions import Regions

if TYPE_CHECKING:
    from PIL.Image import Image


def gpus() -> list[str]:
    """Name the devices besides the CPU."""
    names = []
    if torch.cuda.is_available() and torch.cuda.device_count():
        names += ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if torch.backends.mps.is_available():
        names.append("mps")
    return names


class TorchEncoder(Encoder):
    """Shares `base`'s preprocessing, tokens and spec, so its vectors can be searched by `base` on any processor.

    Callers decode in several threads, and each hands over a whole batch as bytes. The device takes them in turn.
    """

    batch_size = 64

    def __init__(self, base: Encoder, device: str) -> None:
        self.spec = base.spec
        self._base = base
        self._device = torch.device(device)
        self._device_lock = threading.Lock()
        self._tower = functools.cache(base.tower)

    def loaded(self) -> "TorchEncoder":
        """Load the image tower now, raising if that cannot be done."""
        self._tower("image")
        return self

    @property
    def resolution(self) -> int:
        """As `base`'s."""
        return self._base.resolution

    def prepare(self) -> None:
        """Get `base` ready to answer queries."""
        self._base.prepare()

    def preprocess(self, image: "Image") -> Pixels:
        """As `base`'s."""
        return self._base.preprocess(image)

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
        """Run the image tower on the device. `base` makes the regions, on the processor."""
        views, *tokens = self._run("image", np.stack(batch), grid=grid)
        return unit(_array(views)), self._base.regions_of(_array(tokens[0])) if regions and tokens else None

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""
        with self._device_lock:
            has_network = self._tower("text") is not None
        if not has_network:
            return self._base.encode_texts(texts)
        (vectors,) = self._run("text", self._base.text_inputs(texts))
        return unit(_array(vectors[:, 0]))

    @torch.inference_mode()
    def _run(self, side: Side, batch: NDArray[Any], *, grid: bool = False) -> tuple[torch.Tensor, ...]:
        inputs = torch.from_numpy(batch)
        on_cuda = self._device.type == "cuda"
        if on_cuda:
            inputs = inputs.pin_memory()
        with self._device_lock:
            tower = self._tower(side)
            assert tower
            tower = tower.to(self._device)
            inputs = inputs.to(self._device, non_blocking=on_cuda)
            with torch.autocast(self._device.type):
                outputs = tower.views_and_tokens(inputs, grid)
        if not outputs[0].isfinite().all():  # some models overflow float16
            with self._device_lock:
                outputs = tower.views_and_tokens(inputs, grid)
        return outputs


def _array(tensor: torch.Tensor) -> Floats:
    return tensor.float().cpu().numpy()
