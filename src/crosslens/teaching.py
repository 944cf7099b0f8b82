"""What the owner has taught, and what is worth asking next."""

import numpy as np

from crosslens.errors import QueryError
from crosslens.index.flat import best
from crosslens.records import Candidate, Mark
from crosslens.search.searcher import Searcher
from crosslens.store import Store

_DEEPEST = 2000


def marks_of(store: Store, query: str | None) -> list[Mark]:
    """List the marks of present items, for one query or for all, newest first."""
    marks = store.marks.all() if query is None else store.marks.of_query(query)
    ids = store.items.ids_of(list({mark.item for mark in marks}))
    return [Mark(mark.query, ids[mark.item], mark.item, mark.right, mark.date) for mark in marks if mark.item in ids]


def to_confirm(searcher: Searcher, name: str, count: int) -> list[Candidate]:
    """Return unlabelled items from all along a label's matches, or else its nearest, likeliest first.

    The very first of many matches would teach little, and those at the bar are mostly not it.
    """
    if count < 1:
        raise QueryError("k must be at least 1.")
    snapshot, signal = searcher.snapshot, searcher.feedback.concept(name.strip())
    if not signal:
        raise QueryError(f"No picture has the label {name!r}. Give it one: `crosslens label NAME ID`.")
    concept = signal.concept
    unasked = snapshot.images.live & ~signal.examples & ~signal.counter_examples
    depth = max(count, min(int(np.count_nonzero(concept.members & unasked)), _DEEPEST))
    keys = np.unique(concept.signal.shortlist(depth, unasked))
    scores = concept.signal.scores(keys)
    order = best(scores, depth)
    chosen = order[np.linspace(0, len(order) - 1, min(count, len(order)), dtype=np.int64)]
    items = snapshot.store.items.read(keys[chosen].tolist())
    return [
        Candidate(**vars(items[key]), score=round(score, 6), likely=score >= concept.bar)
        for key, score in zip(keys[chosen].tolist(), scores[chosen].tolist(), strict=True)
        if key in items
    ]
