"""Porter stems, from the tokenizer in Python's own SQLite, whichever back end holds the collection.

Saved click models know words by these stems. The Snowball libraries stem some differently, such as "trekking".
"""

import sqlite3
import threading
from collections.abc import Iterable

_REMEMBERED = 200_000
_local = threading.local()


def stems_of(terms: Iterable[str]) -> dict[str, str]:
    """Return the stem of each term."""
    if len(getattr(_local, "known", ())) > _REMEMBERED or not hasattr(_local, "known"):
        _local.known = {}
    known: dict[str, str] = _local.known
    stems = {term: known.get(term, term) for term in terms}
    # Every rule removes a suffix of ASCII letters.
    if new := [term for term in stems if "a" <= term[-1] <= "z" and term not in known]:
        found = _tokenize(new)
        known.update(found)
        stems.update(found)
    return stems


def _tokenize(terms: list[str]) -> dict[str, str]:
    if not hasattr(_local, "tokenizer"):
        _local.tokenizer = sqlite3.connect(":memory:", isolation_level=None)
        _local.tokenizer.executescript(
            "CREATE VIRTUAL TABLE terms USING fts5 (text, tokenize = 'porter ascii');"
            "CREATE VIRTUAL TABLE stems USING fts5vocab (terms, instance)"
        )
    _local.tokenizer.execute("REPLACE INTO terms (rowid, text) VALUES (1, ?)", (" ".join(terms),))
    return {terms[place]: stem for place, stem in _local.tokenizer.execute("SELECT offset, term FROM stems")}
