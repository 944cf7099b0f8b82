"""Keywords for an image, voted by its nearest tagged neighbours."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from crosslens.index.flat import best
from crosslens.records import Floats, Integers, Item
from crosslens.terms import STOP_WORDS, fold, terms

NEIGHBOURS = 15
_SOFTNESS = 0.05  # a neighbour that is this much further in cosine has 1/e of the say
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


class Voters:
    """Tagged images. A word's score is the weighted share of an image's neighbours that have it."""

    def __init__(self, keys: Integers, vectors: Floats, tags: Sequence[Sequence[str]]) -> None:
        tagged = [row for row, own in enumerate(tags) if own]
        self._keys, self._vectors, self._tags = keys[tagged], vectors[tagged], [tags[row] for row in tagged]

    def __len__(self) -> int:
        return len(self._keys)

    def suggest(self, keys: Integers, vectors: Floats, count: int) -> list[Suggestions]:
        """Return each image's best words. No image votes for itself."""
        suggestions = []
        for start in range(0, len(keys), 256):
            cosines = vectors[start : start + 256] @ self._vectors.T
            cosines[keys[start : start + 256, None] == self._keys] = -np.inf
            suggestions += [self._count_votes(row, count) for row in cosines]
        return suggestions

    def _count_votes(self, cosines: Floats, count: int) -> Suggestions:
        nearest = [row for row in best(cosines, NEIGHBOURS).tolist() if cosines[row] > -np.inf]
        if not nearest:
            return []
        weights = np.exp((cosines[nearest] - cosines[nearest[0]]) / _SOFTNESS)
        votes: dict[str, float] = {}
        for row, share in zip(nearest, (weights / weights.sum()).tolist(), strict=True):
            for word in self._tags[row]:
                votes[word] = votes.get(word, 0) + share
        return sorted(votes.items(), key=lambda vote: -vote[1])[:count]
