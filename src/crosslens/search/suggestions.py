"""`Collection.tag`: suggested keywords, which are stored apart from the owner's and are never searched."""

import json
from collections.abc import Sequence

import numpy as np

from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.errors import QueryError
from crosslens.index.flat import best
from crosslens.models.item_inputs import ItemInputs
from crosslens.models.pipeline import Wiring
from crosslens.models.tagging import NEIGHBOURS, Suggestions
from crosslens.records import Floats, Integers
from crosslens.search.searcher import Searcher


def suggest(
    searcher: Searcher, keys: Integers, vectors: Floats, vocabulary: Sequence[str] | None, count: int
) -> list[Suggestions]:
    """Take the votes of tagged neighbours or, given a vocabulary or too few of those, the nearest words."""
    snapshot = searcher.snapshot
    if vocabulary is None:
        voters = ItemInputs(snapshot, searcher.encoder.load, Wiring(), np.flatnonzero(snapshot.word_counts > 0)).voters
        if len(voters) > NEIGHBOURS:
            return voters.suggest(keys, vectors, count)
    words = list(dict.fromkeys(EVERYDAY if vocabulary is None else vocabulary))
    if not words:
        raise QueryError("The vocabulary is empty. Put one word or phrase on each line.")
    table = snapshot.vectors.of_words(words, searcher.encoder.load().encode_texts)
    return [
        [(words[place], float(row[place])) for place in best(row, count)]
        for row in (table @ vector for vector in vectors)
    ]


def store_suggestions(searcher: Searcher, keys: Integers, suggestions: list[Suggestions]) -> None:
    """Replace the items' suggestions."""
    rows = [(json.dumps([word for word, _ in own]), key) for key, own in zip(keys.tolist(), suggestions, strict=True)]
    with searcher.snapshot.database.transaction():
        searcher.snapshot.database.execute_many(
            "INSERT OR REPLACE INTO suggestions SELECT key, ? FROM items WHERE key = ?", rows
        )
