"""A search as it was asked, and its parts once encoded."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from crosslens.encoders.base import Encoder, unit
from crosslens.errors import ImageError, QueryError
from crosslens.records import Floats, printable
from crosslens.search.batching import Batcher

if TYPE_CHECKING:
    from crosslens.media.decode import ImageLike

log = logging.getLogger(__name__)

Mode = Literal["hybrid", "visual", "keyword"]
Target = Literal["images", "texts"]
MAX_QUERY_CHARACTERS = 10_000


@dataclass(frozen=True, kw_only=True)
class Query:
    """What to look for. `Collection.search` describes the parts."""

    text: str | None = None
    image: "ImageLike | None" = None
    like: str | None = None
    vector: ArrayLike | None = None
    exclude: Sequence[str] = ()
    where: Sequence[str] = ()
    source: int | None = None
    mode: Mode = "hybrid"
    target: Target = "images"
    k: int = 10
    offset: int = 0
    explain: bool = False
    rescore: bool = False

    def __post_init__(self) -> None:
        has_example = any(example is not None for example in (self.image, self.like, self.vector))
        if not (self.text or has_example):
            raise QueryError("There is nothing to search for. Give some words, an image, or both.")
        for name, choices in (("mode", get_args(Mode)), ("target", get_args(Target))):
            if getattr(self, name) not in choices:
                raise QueryError(f"There is no {name} {getattr(self, name)!r}. Choose from {', '.join(choices)}.")
        if self.mode == "keyword" and has_example:
            raise QueryError("Keyword mode searches words only. Leave out the image, or use hybrid mode.")
        if self.k < 1 or self.offset < 0:
            raise QueryError("k must be at least 1, and the offset at least 0.")
        if sum(map(len, [self.text or "", *self.exclude, *self.where])) > MAX_QUERY_CHARACTERS:
            raise QueryError(f"The query is over the limit of {MAX_QUERY_CHARACTERS:,} characters. Shorten it.")


@dataclass(frozen=True)
class Part:
    """One encoded piece of a query. A negative weight pushes its matches down."""

    kind: Literal["text", "image", "vector"]
    vector: Floats
    weight: float = 1.0
    unadapted: Floats | None = None
    """For an adapted query: its vector before the adapter, which sets the spread of its z-scores."""
    match_threshold: float = 0.106
    """As `Encoder.match_threshold`. The default serves a user's own vector, which needs no encoder."""

    def crosses(self, target: Target) -> bool:
        """Say whether this is a text that looks for images, or the reverse."""
        return (self.kind, target) in (("text", "images"), ("image", "texts"))


class QueryEncoder:
    """Encodes the parts of queries, remembering recent texts."""

    def __init__(self, load_encoder: Callable[[], Encoder]) -> None:
        self.load = load_encoder
        self._batcher = Batcher(lambda texts: load_encoder().encode_texts(texts))
        self.text = functools.lru_cache(maxsize=4096)(self._text)

    def _text(self, text: str) -> Part:
        encoder = self.load()
        if not encoder.fits(text):
            log.warning("The query %r… is over the model's token limit, so its end was cut.", printable(text[:40]))
        return Part("text", self._batcher(text), match_threshold=encoder.match_threshold)

    def image(self, image: "ImageLike") -> Part:
        """Encode an example image."""
        from crosslens.media.decode import decode

        encoder = self.load()
        try:
            picture = decode(image, at_least=encoder.resolution)
        except (OSError, ImageError) as error:
            name = "the image" if isinstance(image, bytes) else image
            cause = error.strerror if isinstance(error, OSError) else error
            raise QueryError(f"Cannot search with {name}: {cause}. Give an image file.") from error
        vector = encoder.encode_pixels([encoder.preprocess(picture.image)])[0]
        return Part("image", vector, match_threshold=encoder.match_threshold)


def checked_vector(vector: ArrayLike, width: int) -> Floats:
    """Return a user's own query vector at length one."""
    try:
        array = np.asarray(vector, np.float64).squeeze()
    except (TypeError, ValueError, OverflowError) as error:
        raise QueryError(f"A query vector must be a list of {width} numbers.") from error
    if array.shape != (width,):
        raise QueryError(f"The query vector has shape {array.shape}, and this collection's have {width} numbers.")
    if not np.isfinite(array).all() or not array.any():
        raise QueryError("The query vector must be finite and not all zero.")
    return unit((array / np.abs(array).max()).astype(np.float32))
