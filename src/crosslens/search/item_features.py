"""Reads what scorers use of stored items besides their image vectors. Saved models depend on these formats."""

import functools
import itertools
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from crosslens.encoders.base import GRID, Encoder, grid_cells, sums_by_owner, unit
from crosslens.errors import ModelError
from crosslens.index.snapshot import Snapshot
from crosslens.models.tagging import Voters, stored_keywords, voters_among
from crosslens.records import Floats, Integers
from crosslens.regions import Regions
from crosslens.search.bm25 import KeywordIndex
from crosslens.search.region_scores import RegionScorer
from crosslens.store.stemming import stems_of
from crosslens.terms import content_words

KEYWORDS_PER_ITEM = 16
MANY_KEYWORDS = 100
"""About as many as the items of AMC's paper have."""
WORDS_PER_QUERY = 8
TERMS_PER_ITEM = 32
STEMS_PER_ITEM = 48
BUCKETS = 4096


def term_number(term: str) -> int:
    """Hash a term to a positive number that a 32-bit float holds exactly."""
    return 1 + zlib.crc32(term.encode()) % (2**24 - 1)


@functools.lru_cache(maxsize=65_536)
def _term_bucket(term: str) -> int:
    return 1 + term_number(term) % (BUCKETS - 1)


def repeat_as_grid(images: Floats) -> Floats:
    """Return (items, 9, width), with each image's vector in every cell."""
    return images[:, None].repeat(GRID**2, axis=1)


class ItemFeatures:
    """`voter_keys` are the items whose keywords may be suggested for others.

    Training sets `keep_vectors`, which stores the keywords that it encodes. A search stores nothing.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        encoder: Callable[[], Encoder],
        words: KeywordIndex,
        voter_keys: Integers,
        *,
        keep_vectors: bool = False,
    ) -> None:
        self._keep_vectors = keep_vectors
        self._keyword_vectors: dict[str, Floats] = {}
        self._snapshot = snapshot
        self._encoder = encoder
        self._words = words
        self._voter_keys = voter_keys
        self.query_words = functools.lru_cache(maxsize=64)(self._read_query_words)

    def images(self, keys: Integers) -> Floats:
        """Return the image vector that a scorer gets for each item: its first picture's, or else the mean."""
        index = self._snapshot.images
        vectors, lacking = index.rows(keys), ~index.live[keys]
        if lacking.any() and len(index.sample):
            vectors[lacking] = index.sample.mean(axis=0)
        return vectors

    def grid(self, keys: Integers) -> Floats:
        """Return (items, 9, width). An item with no stored grid has its whole vector in every cell."""
        cells = repeat_as_grid(self.images(keys))
        stored, has_grid = self._snapshot.vectors.grid_of(keys)
        cells[has_grid > 0] = stored[has_grid > 0].reshape(-1, *cells.shape[1:])
        return cells

    @property
    def has_regions(self) -> bool:
        """Whether the space has regions, which `clusters` needs."""
        return self._snapshot.vectors.region_sizes() is not None

    def clusters(self, keys: Integers) -> Floats:
        """Return (items, regions, width). An item with no stored regions has its whole vector as each."""
        regions = self._regions(keys)
        basis = self._encoder().region_basis
        assert basis is not None
        means = np.where(regions.means.any(axis=1, keepdims=True), regions.means, self.images(keys))
        return np.asarray(means[:, None] + regions.deviations(basis.shape[1]) @ basis.T, np.float32)

    def on_the_grid(self, keys: Integers, cluster_weights: Floats) -> Floats:
        """Share each cluster's weight out among the grid's cells that its patches are in."""
        layouts = self._regions(keys).layouts
        cells = grid_cells(layouts.shape[1])
        members = layouts.reshape(len(keys), 1, -1) == np.arange(cluster_weights.shape[1])[:, None]
        by_patch = np.einsum("nr,nrp->np", cluster_weights / members.sum(axis=2).clip(1), members)
        return np.asarray(by_patch @ (cells / cells.sum(axis=0)).T, np.float32)

    def _regions(self, keys: Integers) -> Regions:
        if not (regions := self._snapshot.vectors.regions_of("items", keys)):
            raise ModelError("This collection has no regions. Run `crosslens index`, or use --set regions=grid.")
        return regions

    def region_scorer(self, words: Sequence[str]) -> RegionScorer:
        """Return what scores regions for some words."""
        return RegionScorer(self._snapshot, self._encoder(), words, keep=self._keep_vectors)

    def own_keywords(self, keys: Integers, count: int) -> list[list[str]]:
        """Return each item's first keywords, counting its captions' words."""
        return [words[:count] for words in stored_keywords(self._snapshot, keys)]

    @functools.cached_property
    def _voters(self) -> Voters:
        return voters_among(self._snapshot, self._voter_keys)

    def suggested_keywords(self, keys: Integers, count: int) -> list[list[str]]:
        """Return the keywords that each item's nearest neighbours vote for."""
        suggestions = self._voters.suggest(keys, self.images(keys), count)
        return [[word for word, _ in votes] for votes in suggestions]

    def embed_keywords(self, lists: Sequence[Sequence[str]], count: int) -> tuple[Integers, Floats]:
        """Return (items, count) row numbers, and the vectors that they index. Row 0 is zero, for padding."""
        distinct = dict.fromkeys(word for words in lists for word in words)
        row_of = {word: row for row, word in enumerate(distinct, 1)}
        rows = np.zeros((len(lists), count), np.int64)
        for item_rows, words in zip(rows, lists, strict=True):
            item_rows[: len(words)] = [row_of[word] for word in words]
        return rows, np.pad(self._vectors_of(list(distinct)), ((1, 0), (0, 0)))

    def _vectors_of(self, words: list[str]) -> Floats:
        known = self._keyword_vectors
        new = [word for word in words if word not in known]
        vectors = self._snapshot.vectors.of_words(
            new, lambda texts: self._encoder().encode_texts(texts), keep=self._keep_vectors
        )
        known.update(zip(new, vectors, strict=True))
        return np.stack([known[word] for word in words]) if words else vectors

    def mean_captions(self, keys: Integers) -> Floats:
        """Return each item's mean caption vector at length one, or zero if it has no caption."""
        snapshot = self._snapshot
        caption_keys, owners = snapshot.captions_of(keys)
        means = np.zeros((len(keys), snapshot.vectors.width("text")), np.float32)
        if len(caption_keys):
            captioned, sums = sums_by_owner(snapshot.captions.rows(caption_keys), owners)
            means[captioned] = unit(sums)
        return means

    def term_buckets(self, keys: Integers) -> Floats:
        """Return (items, 32) hashes of the items' first distinct terms, with 0 as padding."""
        texts = self._snapshot.store.postings.texts(keys.tolist())
        buckets = np.zeros((len(keys), TERMS_PER_ITEM), np.float32)
        for row, key in zip(buckets, keys.tolist(), strict=True):
            terms = list(dict.fromkeys(texts.get(key, "").split()))[:TERMS_PER_ITEM]
            row[: len(terms)] = [_term_bucket(term) for term in terms]
        return buckets

    def stem_buckets(self, keys: Integers) -> Floats:
        """Return (items, 48) hashes of the stems of the items' first terms, and then of their pairs, with 0 as padding.

        Pairs tell "t shirt" from "shirt", and "navy blue" from "blue".
        """
        texts = self._snapshot.store.postings.texts(keys.tolist())
        buckets = np.zeros((len(keys), STEMS_PER_ITEM), np.float32)
        for row, key in zip(buckets, keys.tolist(), strict=True):
            terms = texts.get(key, "").split()[:TERMS_PER_ITEM]
            stems = list(map(stems_of(terms).__getitem__, terms))
            distinct = list(dict.fromkeys([*stems, *map(" ".join, itertools.pairwise(stems))]))[:STEMS_PER_ITEM]
            row[: len(distinct)] = [_term_bucket(one) for one in distinct]
        return buckets

    def _read_query_words(self, text: str) -> dict[str, str]:
        """Return a query's words by their stems. A long query describes a scene, not conditions, and has none."""
        words = content_words(text)
        if len(words) > WORDS_PER_QUERY:
            return {}
        return {stem: word for word, stem in stems_of(words).items()}

    def stem_matches(self, stems: Sequence[str], keys: Integers) -> Floats:
        """Flag which of the stems each item has, shaped (items, stems)."""
        flags = np.zeros((len(keys), len(stems)), np.float32)
        for column, stem in zip(flags.T, stems, strict=True):
            postings = self._words.having(stem)
            column[:] = np.searchsorted(postings, keys, "right") - np.searchsorted(postings, keys)
        return flags
