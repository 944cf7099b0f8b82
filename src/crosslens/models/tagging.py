"""Keywords for an image, voted by its nearest tagged neighbours."""

import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np

from crosslens.index.flat import best
from crosslens.index.snapshot import Snapshot
from crosslens.records import Floats, Integers, Item
from crosslens.terms import STOP_WORDS, fold, terms

NEIGHBOURS = 15
_TEMPERATURE = 0.05  # a neighbour that is this much further in cosine has 1/e of the weight
_MAX_VOTERS = 50_000
_AT_ONCE = 128  # images
_PAGE = 2048
Suggestions = list[tuple[str, float]]


def own_keywords(item: Item) -> list[str]:
    """Return an item's keywords, then the content words of its titles and captions, commonest first."""
    words = Counter(
        word
        for caption in item.captions
        for word in terms(caption, query=True)
        if word not in STOP_WORDS and len(word) > 1
    )
    return list(dict.fromkeys([*map(fold, item.keywords), *(word for word, _ in words.most_common())]))


def stored_keywords(snapshot: Snapshot, keys: Integers) -> list[list[str]]:
    """Return the `own_keywords` of some items. A deleted item has none."""
    items = snapshot.store.items.read(keys.tolist())
    return [own_keywords(items[key]) if key in items else [] for key in keys.tolist()]


class Voters:
    """Tagged images. A word's score is the weighted share of an image's neighbours that have it."""

    def __init__(self, keys: Integers, vectors: Floats, tags: Sequence[Sequence[str]]) -> None:
        tagged = [row for row, own in enumerate(tags) if own]
        self._keys = keys[tagged]
        self._vectors = vectors if len(tagged) == len(vectors) else vectors[tagged]
        self._tags = [tags[row] for row in tagged]

    def __len__(self) -> int:
        return len(self._keys)

    def suggest(self, keys: Integers, vectors: Floats, count: int) -> list[Suggestions]:
        """Return each image's best words. No image votes for itself."""
        suggestions = []
        for start in range(0, len(keys), _AT_ONCE):
            cosines = vectors[start : start + _AT_ONCE] @ self._vectors.T
            cosines[keys[start : start + _AT_ONCE, None] == self._keys] = -np.inf
            suggestions += [self._count_votes(row, count) for row in cosines]
        return suggestions

    def _count_votes(self, cosines: Floats, count: int) -> Suggestions:
        nearest = [row for row in best(cosines, NEIGHBOURS).tolist() if cosines[row] > -np.inf]
        if not nearest:
            return []
        weights = np.exp((cosines[nearest] - cosines[nearest[0]]) / _TEMPERATURE)
        votes: dict[str, float] = {}
        for row, share in zip(nearest, (weights / weights.sum()).tolist(), strict=True):
            for word in self._tags[row]:
                votes[word] = votes.get(word, 0) + share
        return sorted(votes.items(), key=lambda vote: -vote[1])[:count]


def voters_among(snapshot: Snapshot, keys: Integers) -> Voters:
    """Return those of the given items that have a picture and tags, thinned evenly if there are very many."""
    keys = np.flatnonzero(snapshot.mask(keys) & snapshot.images.live)
    keys = keys[:: 1 + len(keys) // _MAX_VOTERS]
    vectors, tags = np.empty((len(keys), snapshot.images.vectors.width), np.float32), []
    for start in range(0, len(keys), _PAGE):
        page = keys[start : start + _PAGE]
        vectors[start : start + _PAGE] = snapshot.images.rows(page)
        tags += [list(map(sys.intern, own)) for own in stored_keywords(snapshot, page)]
    return Voters(keys, vectors, tags)
