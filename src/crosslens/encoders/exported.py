"""Any other encoder. PyTorch exports each side to ONNX once, and from then on the base install runs it."""

import hashlib
import json
import re
import shutil
import threading
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crosslens.encoders import hub
from crosslens.encoders.base import Encoder, Pixels, Side, unit
from crosslens.encoders.runtime import FLOAT32, ov, settings_for
from crosslens.errors import EncoderError, missing_extra, require_extra
from crosslens.files import built_once, cache_folder
from crosslens.progress import Progress
from crosslens.records import BAG_OF_WORDS, PAIR, EncoderSpec, Floats

if TYPE_CHECKING:
    from PIL.Image import Image
    from tokenizers import Tokenizer

    from crosslens.encoders.pytorch.tower import Tower

BAG_WIDTH = 2048
_CLIP_MATCH = 0.22


def _place(home: Path | None, name: str, revision: str, side: Side) -> Path:
    return (home or cache_folder()) / f"{hashlib.sha256(ascii((name, revision)).encode()).hexdigest()[:16]}-{side}"


def is_exported(home: Path | None, name: str, revision: str, side: Side = "text") -> bool:
    """Say whether a model can be used without its original files."""
    return _place(home, name, revision, side).exists()


@dataclass
class ExportedTower:
    """One side's folder: `graph.onnx`, `about.json` on what it takes in, and for texts `tokenizer.json`."""

    name: str
    revision: str
    side: Side
    folder: Path
    aligned: bool
    progress: Progress
    weights: Path | None = None
    _loading: threading.Lock = field(default_factory=threading.Lock, init=False)

    def tower(self) -> "Tower":
        """Return the network in PyTorch."""
        from crosslens.encoders.pytorch.loading import load_tower

        return load_tower(self.name, self.revision, self.side, aligned=self.aligned).with_weights(self.weights)

    def _export(self, draft: Path) -> None:
        from crosslens.encoders.pytorch.onnx import export_tower

        with self.progress(f"Exporting the {self.side} encoder, once", None):
            export_tower(self.tower(), draft)

    def _read(self) -> tuple[dict[str, Any], Any, ov.Model]:
        from tokenizers import Tokenizer

        folder = self.folder
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")) if self.side == "text" else None
        return json.loads((folder / "about.json").read_bytes()), tokenizer, ov.Core().read_model(folder / "graph.onnx")

    @cached_property
    def _contents(self) -> tuple[dict[str, Any], Any, ov.Model]:
        with self._loading:
            built_once(self.folder, self._export)
            try:
                return self._read()
            except Exception as error:  # the tokenizer's reader raises plain `Exception`
                if missing_extra("train"):
                    raise EncoderError(
                        f"Cannot read {self.folder} ({error}). Restore it, or install the train extra."
                    ) from error
                fresh = built_once(self.folder.with_name(f"{self.folder.name}-new"), self._export)
                shutil.rmtree(self.folder)
                fresh.rename(self.folder)
                return self._read()

    @property
    def about(self) -> dict[str, Any]:
        """The tower's `about`."""
        return self._contents[0]

    @property
    def tokenizer(self) -> "Tokenizer":
        """Cuts texts at the model's limit, and does not pad them."""
        return self._contents[1]

    @cached_property
    def _compiled(self) -> ov.CompiledModel:
        settings = settings_for(bulk=self.side == "image") | (FLOAT32 if self.side == "text" else {})
        return ov.Core().compile_model(self._contents[2], "CPU", settings)

    def __call__(self, batch: NDArray[Any]) -> Floats:
        """Return unit vectors, shaped (batch, view, width)."""
        return unit(self._compiled.create_infer_request().infer(batch)[0])


class ExportedEncoder(Encoder):
    """A CLIP model, or an image backbone beside a text model. Without a `text` half, a text is its bag of words."""

    match_threshold = _CLIP_MATCH

    def __init__(self, spec: EncoderSpec, image: ExportedTower, text: ExportedTower | None) -> None:
        self.spec, self._image, self._text = spec, image, text

    @classmethod
    def open(cls, models: list[tuple[str, str]], home: Path | None, progress: Progress) -> "ExportedEncoder":
        """Take the name and revision of one model for both sides, or of one for each."""

        def half(side: Side, name: str, wanted: str) -> ExportedTower:
            revision = wanted
            if not is_exported(home, name, wanted, side):
                if name != BAG_OF_WORDS:
                    require_extra("train")  # before any download
                revision = hub.revision_of(name, wanted)
            return ExportedTower(name, revision, side, _place(home, name, revision, side), len(models) == 1, progress)

        image, text = halves = half("image", *models[0]), half("text", *models[-1])
        own = halves[: len(models)]
        spec = EncoderSpec(PAIR.join(one.name for one in own), PAIR.join(one.revision for one in own))
        return cls(spec, image, None if spec.counts_words else text)

    @property
    def resolution(self) -> int:
        """The side to which images are shrunk before they are cropped."""
        return int(self._image.about["resize"])

    @property
    def untrained_text(self) -> bool:
        """Whether the text side is a sentence CNN."""
        return bool(self._text and self._text.about["untrained"])

    def prepare(self) -> None:
        """Export both sides, unless that is done."""
        for half in filter(None, (self._text, self._image)):
            _ = half.about

    def preprocess(self, image: "Image") -> Pixels:
        """Shrink and crop as the model's own processor does, but in one step."""
        about, (width, height) = self._image.about, image.size
        kept = (
            np.array([width, height] if about["squash"] else [min(width, height)] * 2) * about["crop"] / about["resize"]
        )
        left, top = ((width, height) - kept) / 2
        box = (left, top, width - left, height - top)
        return np.asarray(image.resize((about["crop"], about["crop"]), about["resample"], box))

    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""
        return self.encode_regions(batch)[:, 0]

    def encode_regions(self, batch: Sequence[Pixels]) -> Floats:
        """Average the last feature map over each cell."""
        return self._image(np.stack(batch))

    def text_inputs(self, texts: Sequence[str]) -> NDArray[Any]:
        """Return rows of token numbers, padded with −1."""
        assert self._text
        encodings = self._text.tokenizer.encode_batch([text.encode(errors="replace").decode() for text in texts])
        rows = np.full((len(texts), max(2, *map(len, encodings))), -1)
        for row, encoding in zip(rows, encodings, strict=True):
            row[: len(encoding)] = encoding.ids
        return rows

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""
        return self._text(self.text_inputs(texts))[:, 0] if self._text else bags_of_words(texts)

    def fits(self, text: str) -> bool:
        """Say whether the text is within the token limit."""
        return not (self._text and self._text.tokenizer.encode(text.encode(errors="replace").decode()).overflowing)

    def tower(self, side: Side) -> "Tower | None":
        """Return one side in PyTorch."""
        half = self._image if side == "image" else self._text
        return half.tower() if half else None

    def tuned(self, weights: Mapping[Side, Path]) -> "ExportedEncoder":
        """Return the encoder with some weights replaced."""

        def changed(half: ExportedTower) -> ExportedTower:
            path = weights.get(half.side)
            return replace(half, weights=path, folder=path.with_name("exported")) if path else half

        return ExportedEncoder(self.spec, changed(self._image), self._text and changed(self._text))


def bags_of_words(texts: Sequence[str]) -> Floats:
    """Flag each text's words by their hashes, so that no vocabulary is fitted and none can leak from test data."""
    bags = np.zeros((len(texts), BAG_WIDTH), np.float32)
    for bag, text in zip(bags, texts, strict=True):
        bag[[zlib.crc32(word.encode()) % BAG_WIDTH for word in re.findall(r"\w+", text.casefold())]] = 1
    return unit(bags)
