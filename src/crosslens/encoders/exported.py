"""Encoders other than SigLIP. PyTorch exports each tower to ONNX once; after that, OpenVINO alone runs it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from crosslens.encoders import hub
from crosslens.encoders.bag_of_words import bags_of_words
from crosslens.encoders.base import Encoder, Side
from crosslens.encoders.exported_tower import ExportedTower, export_folder, is_exported
from crosslens.encoders.framing import Framing, Pixels
from crosslens.errors import require_extra
from crosslens.progress import Progress
from crosslens.records import BAG_OF_WORDS, PAIR, EncoderSpec, Floats

if TYPE_CHECKING:
    from crosslens.encoders.pytorch.tower import Tower


class ExportedEncoder(Encoder):
    """A CLIP model, or an image backbone with a text model. With no `text` tower, texts are bags of words."""

    def __init__(self, spec: EncoderSpec, image: ExportedTower, text: ExportedTower | None) -> None:
        self.spec = spec
        self._image = image
        self._text = text

    @classmethod
    def open(cls, models: list[tuple[str, str]], home: Path | None, progress: Progress) -> ExportedEncoder:
        """Take the name and revision of one model for both sides, or of one for each."""
        aligned = len(models) == 1

        def open_tower(side: Side, name: str, wanted: str) -> ExportedTower:
            revision = wanted
            if not is_exported(home, name, wanted, side):
                if name != BAG_OF_WORDS:
                    require_extra("train")  # before any download
                revision = hub.revision_of(name, wanted)
            folder = export_folder(home, name, revision, side)
            return ExportedTower(name, revision, side, folder, aligned, progress)

        image = open_tower("image", *models[0])
        text = open_tower("text", *models[-1])
        if aligned:
            spec = EncoderSpec(image.name, image.revision)
        else:
            spec = EncoderSpec(PAIR.join([image.name, text.name]), PAIR.join([image.revision, text.revision]))
        return cls(spec, image, None if spec.counts_words else text)

    @property
    def framing(self) -> Framing:
        """As the model's own processor has it."""
        return Framing(**self._image.input_config)

    @property
    def untrained_text(self) -> bool:
        """Whether the text side is a sentence CNN."""
        return bool(self._text and self._text.input_config["untrained"])

    def prepare(self) -> None:
        """Export both sides, unless that is done."""
        if self._text:
            self._text.prepare()
        self._image.prepare()

    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""
        return self.encode_grid(batch)[:, 0]

    def encode_grid(self, batch: Sequence[Pixels]) -> Floats:
        """Average the last feature map over each cell."""
        return self._image(np.stack(batch))

    def text_inputs(self, texts: Sequence[str]) -> NDArray[Any]:
        """Return rows of token ids, padded with −1."""
        assert self._text
        encodings = self._text.tokenizer.encode_batch([_without_surrogates(text) for text in texts])
        rows = np.full((len(texts), max(2, *map(len, encodings))), -1)
        for row, encoding in zip(rows, encodings, strict=True):
            row[: len(encoding)] = encoding.ids
        return rows

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""
        if not self._text:
            return bags_of_words(texts)
        return self._text(self.text_inputs(texts))[:, 0]

    def fits(self, text: str) -> bool:
        """Say whether the text is within the token limit."""
        if not self._text:
            return True
        return not self._text.tokenizer.encode(_without_surrogates(text)).overflowing

    def tower(self, side: Side) -> Tower | None:
        """Return one side in PyTorch."""
        exported = self._image if side == "image" else self._text
        return exported.in_pytorch() if exported else None

    def tuned(self, weights: Mapping[Side, Path]) -> ExportedEncoder:
        """Return the encoder with some weights replaced."""

        def tuned_tower(tower: ExportedTower) -> ExportedTower:
            path = weights.get(tower.side)
            if not path:
                return tower
            return replace(tower, weights=path, folder=path.with_name("exported"))

        text = tuned_tower(self._text) if self._text else None
        return ExportedEncoder(self.spec, tuned_tower(self._image), text)


def _without_surrogates(text: str) -> str:
    """Replace lone surrogates, which the tokenizer rejects."""
    return text.encode(errors="replace").decode()
