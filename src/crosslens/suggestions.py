"""`Collection.tag`: suggested keywords, which are stored apart from the owner's and are never searched."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.errors import QueryError
from crosslens.models.tagging import NEIGHBOURS, Suggestions, voters_among
from crosslens.progress import Progress
from crosslens.records import Floats, Integers
from crosslens.search.searcher import Searcher

Suggester = Callable[[Integers, Floats], list[Suggestions]]
_PAGE = 1024


def suggester(searcher: Searcher, vocabulary: Sequence[str] | None, count: int) -> Suggester:
    """Take the votes of tagged neighbours or, given a vocabulary or too few of those, the nearest words."""
    if count < 1:
        raise QueryError("`k` must be at least 1.")
    if isinstance(vocabulary, str):
        raise QueryError("Give the vocabulary as a list of words or phrases, and not as one text or a path.")
    snapshot = searcher.snapshot
    if vocabulary is None:
        voters = voters_among(snapshot, np.flatnonzero(snapshot.word_counts > 0))
        if len(voters) > NEIGHBOURS:
            return lambda keys, vectors: voters.suggest(keys, vectors, count)
    if not snapshot.vectors.spec.aligned:
        raise QueryError("This collection's two encoders cannot compare words with images. Give more items keywords.")
    words = list(dict.fromkeys(EVERYDAY if vocabulary is None else vocabulary))
    if not words:
        raise QueryError("The vocabulary is empty. Put one word or phrase on each line.")
    table = snapshot.vectors.of_words(words, searcher.encoder.load().encode_texts)

    def nearest_words(keys: Integers, vectors: Floats) -> list[Suggestions]:
        cosines = vectors @ table.T
        places = np.argsort(-cosines, axis=1)[:, :count]
        rows = zip(places.tolist(), np.take_along_axis(cosines, places, axis=1).tolist(), strict=True)
        return [[(words[place], cosine) for place, cosine in zip(*row, strict=True)] for row in rows]

    return nearest_words


def suggest_for_items(
    searcher: Searcher, ids: Sequence[str] | None, suggest: Suggester, progress: Progress
) -> Iterator[tuple[str, Suggestions]]:
    """Replace and yield the stored suggestions of some items, or with None of all, a page at a time."""
    snapshot, items = searcher.snapshot, searcher.snapshot.store.items
    if ids is None:
        keys = np.flatnonzero(snapshot.images.live)
    else:
        keys = np.array([searcher.key_with_picture(id_) for id_ in ([ids] if isinstance(ids, str) else ids)], np.int64)
    with progress("Suggesting keywords", len(keys)) as advance:
        for start in range(0, len(keys), _PAGE):
            page = keys[start : start + _PAGE]
            found = dict(zip(page.tolist(), suggest(page, snapshot.images.rows(page)), strict=True))
            items.suggest({key: [word for word, _ in own] for key, own in found.items()})
            names = items.ids_of(list(found))
            yield from ((names[key], own) for key, own in found.items() if key in names)
            advance(len(page))
