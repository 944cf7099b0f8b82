"""A search as it was asked, and its parts once encoded."""

import functools
import itertools
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from crosslens.encoders.base import Encoder, unit
from crosslens.encoders.calibration import Calibration
from crosslens.errors import ImageError, QueryError
from crosslens.records import Floats, Mask, printable
from crosslens.regions import Regions
from crosslens.search.batching import Batcher
from crosslens.sources.table import column_name

if TYPE_CHECKING:
    from PIL.Image import Image

    from crosslens.media.decode import ImageLike

log = logging.getLogger(__name__)

Mode = Literal["hybrid", "visual", "keyword"]
Target = Literal["images", "texts"]
MAX_QUERY_CHARACTERS = 10_000
MAX_EXAMPLES = 16
_GIVEN = 8192
EXCLUDED_WEIGHT = 0.5
"""Chosen by `benchmarks/fusion.py`."""


class SortOrder(NamedTuple):
    """A field to order the matches by."""

    name: str
    descending: bool

    @classmethod
    def parse(cls, text: str) -> SortOrder:
        """Read FIELD, FIELD:asc or FIELD:desc."""
        name, _, direction = text.partition(":")
        if direction.strip().lower() not in ("", "asc", "desc"):
            raise QueryError(f"Cannot sort by {text!r}. Write FIELD, or FIELD:desc for the highest first.")
        return cls(column_name(name), direction.strip().lower() == "desc")


@dataclass(frozen=True, kw_only=True)
class Query:
    """What to look for. `Collection.search` describes the parts."""

    text: str | None = None
    images: Sequence[ImageLike] = ()
    likes: Sequence[str] = ()
    box: Sequence[float] | None = None
    vector: ArrayLike | None = None
    exclude: Sequence[str] = ()
    without: Sequence[str] = ()
    """Negations that were read from the text. Unlike `exclude`, they take out the items whose words name them."""
    negating_text: str | None = None
    """The text with those negations still in it."""
    corrected: str | None = None
    """The whole text with its spelling put right, if that was done."""
    by_words_alone: bool = False
    """Whether the text is a name or a code, so that only the items that have it match."""
    leave_out: Sequence[str] = ()
    """The ids of items that `images` were taken from."""
    labels_of: Mask | None = None
    """The items whose labels teach concepts. By default all do, if labels are searched as words."""
    uses_marks: bool = True
    where: Sequence[str] = ()
    source: int | None = None
    fields: Collection[str] | None = None
    mode: Mode = "hybrid"
    target: Target = "images"
    literal: bool = False
    matches: bool = False
    matches_first: bool = False
    group: bool = True
    facets: Sequence[str] = ()
    sort: str | None = None
    k: int = 10
    offset: int = 0
    cursor: str | None = None
    explain: bool = False
    rescore: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("mode", get_args(Mode)), ("target", get_args(Target))):
            if getattr(self, name) not in choices:
                raise QueryError(f"There is no {name} {getattr(self, name)!r}. Choose from {', '.join(choices)}.")
        self._check_examples()
        if self.k < 1 or self.offset < 0:
            raise QueryError("k must be at least 1, and the offset at least 0.")
        if self.cursor and self.offset:
            raise QueryError("Give a cursor or an offset, not both.")
        if sum(map(len, [self.text or "", *self.exclude, *self.where, *self.facets])) > MAX_QUERY_CHARACTERS:
            raise QueryError(f"The query is over the limit of {MAX_QUERY_CHARACTERS:,} characters. Shorten it.")

    @property
    def uses_labels(self) -> bool:
        """Whether any item's labels teach concepts."""
        return self.labels_of is None or bool(self.labels_of.any())

    @property
    def has_example(self) -> bool:
        """Whether it has an image, an item or a vector to compare with."""
        return bool(self.images or self.likes) or self.vector is not None

    def _check_examples(self) -> None:
        examples = len(self.images) + len(self.likes)
        if self.target == "texts" and not (self.text or self.has_example):
            raise QueryError("There is nothing to rank captions by. Give some words, an image, or both.")
        if self.mode == "keyword" and self.has_example:
            raise QueryError("Keyword mode searches words only. Leave out the image, or use hybrid mode.")
        if examples > MAX_EXAMPLES:
            raise QueryError(f"A query takes up to {MAX_EXAMPLES} examples, and this has {examples}.")
        if self.box is None:
            return
        if examples != 1:
            raise QueryError("A box is a part of one example. Give exactly one image or item with it.")
        if len(self.box) != 4 or not (0 <= self.box[0] < self.box[2] <= 1 and 0 <= self.box[1] < self.box[3] <= 1):
            raise QueryError("A box is X0,Y0,X1,Y1, in fractions from the top left, such as 0.5,0,1,0.25.")


@dataclass(frozen=True)
class Part:
    """One encoded piece of a query. A negative weight pushes its matches down."""

    kind: Literal["text", "image", "vector"]
    vector: Floats
    weight: float = 1.0
    unadapted: Floats | None = None
    """For an adapted query: its vector before the adapter, which sets the spread of its z-scores."""
    text: str = ""
    boxed: Floats | None = None
    """For a part of an example: how the regions within the box differ from the rest of the picture's."""
    regions: Callable[[], Regions | None] | None = None
    """For an example: reads or encodes its regions, which few searches need."""
    calibration: Calibration | None = None
    """The scale of its scores. A user's own vector has none, and nor has a pair of encoders or a tuned one."""

    def crosses(self, target: Target) -> bool:
        """Say whether this is a text that looks for images, or the reverse."""
        return (self.kind, target) in (("text", "images"), ("image", "texts"))


class QueryEncoder:
    """Encodes the parts of queries, remembering recent texts. It is `calibrated` if it is aligned and untuned."""

    def __init__(self, load_encoder: Callable[[], Encoder], *, calibrated: bool) -> None:
        self.load = load_encoder
        self._calibrated = calibrated
        self._given: dict[str, Floats] = {}
        self._batcher = Batcher(lambda texts: load_encoder().encode_texts(texts))
        self.text = functools.lru_cache(maxsize=4096)(self._text)

    def _text(self, text: str) -> Part:
        if text in self._given:
            return self.part("text", self._given[text], text)
        if not self.load().fits(text):
            log.warning("The query %r… is over the model's token limit, so its end was cut.", printable(text[:40]))
        return self.part("text", self._batcher(text), text)

    def remember(self, texts: Sequence[str], vectors: Floats) -> None:
        """Take over some texts' vectors, which were stored or encoded in bulk."""
        self._given = dict(itertools.islice((dict(zip(texts, vectors, strict=True)) | self._given).items(), _GIVEN))

    def blend(self, text: str, negating_text: str) -> Part:
        """Encode a text halfway between its forms without and with its negations.

        The encoder takes "street without cars" to be about cars, but knows what "a man without a shirt" looks like.
        """
        part = self.text(text)
        return replace(part, vector=unit(part.vector + self.text(negating_text).vector))

    def part(self, kind: Literal["text", "image"], vector: Floats, text: str = "") -> Part:
        """Return the part for a vector that this encoder has made."""
        return Part(kind, vector, text=text, calibration=self.load().calibration if self._calibrated else None)

    def image(self, image: ImageLike, box: Sequence[float] | None = None) -> Part:
        """Encode an example image, or the part of it within a box."""
        from crosslens.media.decode import decode

        encoder = self.load()
        x0, y0, x1, y1 = box or (0, 0, 1, 1)
        try:
            picture = decode(image, at_least=round(encoder.resolution / max(min(x1 - x0, y1 - y0), 0.05))).image
        except (OSError, ImageError) as error:
            name = "the image" if isinstance(image, bytes) else image
            cause = error.strerror if isinstance(error, OSError) else error
            raise QueryError(f"Cannot search with {name}: {cause}. Give an image file.") from error
        rows, columns = _within((x0, y0, x1, y1), (picture.height, picture.width))
        inside = picture.crop((columns.start, rows.start, columns.stop, rows.stop))
        part = self.part("image", encoder.encode_pixels([encoder.preprocess(inside)])[0])

        def regions_of(image: Image) -> Regions | None:
            return encoder.encode_views([encoder.preprocess(image)], grid=False, regions=True)[1]

        part = replace(part, regions=functools.cache(lambda: regions_of(inside)))
        basis = encoder.region_basis if box and self._calibrated else None
        if not box or basis is None:
            return part
        # A small part is a blur once it is cut out, but the encoder knows what it is in the whole picture.
        regions = regions_of(picture)
        assert regions
        patches = regions.layouts[0][_within(box, regions.layouts[0].shape)]
        return replace(part, boxed=basis @ regions.deviations(basis.shape[1])[0][patches.ravel()].mean(axis=0))


def _within(box: Sequence[float], shape: Sequence[int]) -> tuple[slice, slice]:
    """Return the rows and the columns that a box covers, which are at least one each."""

    def span(start: float, end: float, size: int) -> slice:
        first = min(round(start * size), size - 1)
        return slice(first, max(round(end * size), first + 1))

    return span(box[1], box[3], shape[0]), span(box[0], box[2], shape[1])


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
