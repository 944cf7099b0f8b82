"""Text to the fixed-length token rows that SigLIP was trained on."""

import string
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from crosslens.encoders.siglip.checkpoint import FAST_TOKENIZER, Checkpoint
from crosslens.errors import EncoderError
from crosslens.records import Integers

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class _SentencePieces:
    def __init__(self, path: Path) -> None:
        import sentencepiece

        self._pieces = sentencepiece.SentencePieceProcessor(str(path))
        self.end, self.padding = self._pieces.eos_id(), self._pieces.pad_id()

    def encode(self, text: str) -> list[int]:
        return list(self._pieces.encode(text))

    def rarity(self, piece: str) -> float | None:
        token = self._pieces.piece_to_id(piece)
        return None if self._pieces.is_unknown(token) else -self._pieces.get_score(token)


class _FastPieces:
    """The same vocabulary as transformers 5 saves it, which takes longer to load."""

    def __init__(self, path: Path, *, end: str, padding: str) -> None:
        import tokenizers

        self._pieces = tokenizers.Tokenizer.from_file(str(path))
        self._pieces.no_padding()
        self._pieces.no_truncation()
        self._pieces.encode_special_tokens = True  # so that "<eos>" in a query stays text
        self.end, self.padding = self._pieces.token_to_id(end), self._pieces.token_to_id(padding)

    def encode(self, text: str) -> list[int]:
        return list(self._pieces.encode(text, add_special_tokens=False).ids)

    def rarity(self, piece: str) -> float | None:
        token: int | None = self._pieces.token_to_id(piece)  # pieces are numbered as they were merged
        return token


class Tokenizer:
    """Lower-cases, adds the end token and pads. The model attends to the padding, so it is not optional."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._pieces: _SentencePieces | _FastPieces
        try:
            settings = checkpoint.settings("tokenizer_config.json")
            # The first SigLIP generation has its own vocabulary and was trained without punctuation.
            self._first_generation = settings["tokenizer_class"].startswith("SiglipTokenizer")
            path = checkpoint.folder / ("spiece.model" if self._first_generation else "tokenizer.model")
            if path.exists():
                self._pieces = _SentencePieces(path)
            else:
                path = checkpoint.folder / FAST_TOKENIZER
                self._pieces = _FastPieces(path, end=settings["eos_token"], padding=settings["pad_token"])
        except Exception as error:  # the fast tokenizer's reader raises plain `Exception`
            raise EncoderError(f"Cannot read the tokenizer in {checkpoint.folder} ({error}). Replace it.") from error
        self._pad_id = self._pieces.end if self._first_generation else self._pieces.padding
        self._limit = checkpoint.token_limit

    def _tokenize(self, text: str) -> list[int]:
        text = text.lower()
        if self._first_generation:
            text = " ".join(text.translate(_NO_PUNCTUATION).split())
        return self._pieces.encode(text.encode(errors="replace").decode())

    def fits(self, text: str) -> bool:
        """Say whether the model reads all of the text."""
        return len(self._tokenize(text)) < self._limit

    def usual_case(self, word: str) -> Literal["lower", "capital", "rare"] | None:
        """Say which spelling of a word is the more frequent token. A rare word is not a token in either."""
        if self._first_generation:  # its vocabulary has no capitals
            return None
        lower, capital = (self._pieces.rarity(f"▁{form}") for form in (word.lower(), word.capitalize()))
        if capital is None:
            return "rare" if lower is None else "lower"
        return "capital" if lower is None or capital < lower else "lower"

    def __call__(self, texts: Sequence[str]) -> Integers:
        """Return one row of token ids for each text."""
        rows = np.full((len(texts), self._limit), self._pad_id)
        for row, text in zip(rows, texts, strict=True):
            tokens = [*self._tokenize(text)[: self._limit - 1], self._pieces.end]
            row[: len(tokens)] = tokens
        return rows
