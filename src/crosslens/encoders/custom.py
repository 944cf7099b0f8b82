"""An encoder of one's own."""

import os
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from crosslens.encoders.base import Encoder, unit
from crosslens.encoders.framing import Framing, Pixels
from crosslens.errors import EncoderError
from crosslens.files import cache_folder
from crosslens.plug_ins import PlugIns, names_a_file
from crosslens.records import EncoderSpec, Floats, content_hash

_BICUBIC = 3


class CustomEncoder(Encoder):
    """A subclass gives `images` and `texts`, whose vectors share one space. Several threads may call them at once."""

    size = 224
    """Pictures are squashed to a square of this side."""
    revision = "1"
    """Change it whenever the vectors change, so that old and new ones are never mixed."""

    @abstractmethod
    def images(self, pixels: Pixels) -> ArrayLike:
        """Return a vector for each picture, given RGB bytes shaped (picture, height, width, 3)."""

    @abstractmethod
    def texts(self, texts: list[str]) -> ArrayLike:
        """Return a vector for each text."""

    @property
    def framing(self) -> Framing:
        """A square of `size`."""
        return Framing(resize=self.size, crop=self.size, squash=True, resample=_BICUBIC)

    def prepare(self) -> None:
        """A subclass loads its model when it is made."""

    def fits(self, text: str) -> bool:
        """Take any text to fit."""
        return True

    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return `images`, at length one."""
        return self._checked(self.images(np.stack(batch)), len(batch))

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return `texts`, at length one."""
        return self._checked(self.texts(list(texts)), len(texts))

    def _checked(self, output: ArrayLike, count: int) -> Floats:
        vectors = np.asarray(output, np.float32)
        if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
            raise EncoderError(f"{self.spec.name} must give a finite vector for each of {count} inputs.")
        return unit(vectors)


PLUG_INS = PlugIns(CustomEncoder, "crosslens.encoders", EncoderError)  # type: ignore[type-abstract]


def custom_name(typed: str) -> str | None:
    """Return the name under which a collection keeps a plug-in, if the user has named one."""
    if names_a_file(typed):
        path, _, class_name = typed.rpartition(":")
        name = f"{os.path.realpath(os.path.expanduser(path))}:{class_name}"
        PLUG_INS.find(name)
        _consent(name).parent.mkdir(parents=True, exist_ok=True)
        _consent(name).touch()
        return name
    return typed if "/" not in typed and PLUG_INS.find(typed) else None


def _consent(name: str) -> Path:
    """A file's code runs only once this account has named it, so that opening someone's collection runs none."""
    return cache_folder() / "plug-ins" / content_hash(os.fsencode(name)).hex()


def load_custom(name: str, revision: str | None, preset: str) -> CustomEncoder | None:
    """Make the encoder, if the name is a plug-in's."""
    if names_a_file(name) and not _consent(name).exists():
        raise EncoderError(f"This collection's encoder is the code in {name}. To run it, index with --encoder {name}.")
    kind = PLUG_INS.find(name) if names_a_file(name) or "/" not in name else None
    if not kind:
        return None
    if preset != "default":
        raise EncoderError(f"Only SigLIP models have the preset {preset}. Leave out --preset.")
    if revision not in (None, "", kind.revision):
        raise EncoderError(f"{name} is no longer at revision {revision}. Restore it, or index into a new collection.")
    encoder = kind()
    encoder.spec = EncoderSpec(name, kind.revision)
    return encoder
