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
from crosslens.store.items import find_key


def suggest(
    searcher: Searcher, keys: Integers, vectors: Floats, vocabulary: Sequence[str] | None, count: int
) -> list[Suggestions]:
    """Take the votes of tagged neighbours or, given a vocabulary or too few of those, the nearest words."""
    snapshot = searcher.snapshot
    if vocabulary is None:
        voters = ItemInputs(snapshot, searcher.encoder.load, Wiring(), np.flatnonzero(snapshot.word_counts > 0)).voters
        if len(voters) > NEIGHBOURS:
            return voters.suggest(keys, vectors, count)
    if not snapshot.vectors.spec.aligned:
        raise QueryError("This collection's two encoders cannot compare words with images. Give more items keywords.")
    words = list(dict.fromkeys(EVERYDAY if vocabulary is None else vocabulary))
    if not words:
        raise QueryError("The vocabulary is empty. Put one word or phrase on each line.")
    table = snapshot.vectors.of_words(words, searcher.encoder.load().encode_texts)
    return [
        [(words[place], float(row[place])) for place in best(row, count)]
        for row in (table @ vector for vector in vectors)
    ]


def suggest_for_items(
    searcher: Searcher, ids: Sequence[str], vocabulary: Sequence[str] | None, count: int
) -> dict[str, Suggestions]:
    """Replace the stored suggestions of some items, or with no ids of all."""
    snapshot, database = searcher.snapshot, searcher.snapshot.database
    keys = np.array([find_key(database, id_) for id_ in ids]) if ids else np.flatnonzero(snapshot.present)
    found = dict(
        zip(keys.tolist(), suggest(searcher, keys, snapshot.images.rows(keys), vocabulary, count), strict=True)
    )
    rows = [(json.dumps([word for word, _ in own]), key) for key, own in found.items()]
    with database.transaction():
        database.execute_many("INSERT OR REPLACE INTO suggestions SELECT key, ? FROM items WHERE key = ?", rows)
    names = dict(database.execute("SELECT key, id FROM items WHERE present"))
    return {names[key]: own for key, own in found.items() if key in names}
