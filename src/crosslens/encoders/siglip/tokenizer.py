"""Text to the fixed-length token rows that SigLIP was trained on."""

import string
from collections.abc import Sequence
from typing import Literal

import numpy as np
import sentencepiece

from crosslens.encoders.siglip.checkpoint import Checkpoint
from crosslens.errors import EncoderError
from crosslens.records import Integers

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Tokenizer:
    """Lower-cases, adds the end token and pads. The model attends to the padding, so it is not optional."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        try:
            settings = checkpoint.settings("tokenizer_config.json")
            # The first SigLIP generation has its own vocabulary and was trained without punctuation.
            self._first_generation = settings["tokenizer_class"].startswith("SiglipTokenizer")
            file_name = "spiece.model" if self._first_generation else "tokenizer.model"
            self._sentencepiece = sentencepiece.SentencePieceProcessor(str(checkpoint.folder / file_name))
        except (OSError, RuntimeError) as error:
            raise EncoderError(f"{checkpoint.folder} lacks its tokenizer ({error}). Add it.") from error
        self._pad_id = self._sentencepiece.eos_id() if self._first_generation else self._sentencepiece.pad_id()
        self._limit = checkpoint.token_limit

    def _tokenize(self, text: str) -> list[int]:
        text = text.lower()
        if self._first_generation:
            text = " ".join(text.translate(_NO_PUNCTUATION).split())
        return list(self._sentencepiece.encode(text.encode(errors="replace")))

    def fits(self, text: str) -> bool:
        """Say whether the model reads all of the text."""
        return len(self._tokenize(text)) < self._limit

    def usual_case(self, word: str) -> Literal["lower", "capital", "rare"] | None:
        """Say which spelling of a word is the more frequent token. A rare word is not a token in either."""
        if self._first_generation:  # its vocabulary has no capitals
            return None
        pieces = self._sentencepiece
        lower, capital = (pieces.piece_to_id(f"▁{form}") for form in (word.lower(), word.capitalize()))
        if pieces.is_unknown(capital):
            return "rare" if pieces.is_unknown(lower) else "lower"
        return "capital" if pieces.is_unknown(lower) or pieces.get_score(capital) > pieces.get_score(lower) else "lower"

    def __call__(self, texts: Sequence[str]) -> Integers:
        """Return one row of token ids for each text."""
        rows = np.full((len(texts), self._limit), self._pad_id)
        for row, text in zip(rows, texts, strict=True):
            tokens = [*self._tokenize(text)[: self._limit - 1], self._sentencepiece.eos_id()]
            row[: len(tokens)] = tokens
        return rows
