"""Looking words up in the full-text index."""

import json
from collections.abc import Sequence

import numpy as np

from crosslens.records import Integers
from crosslens.store.database import Database

COLUMNS = ("text", "fields", "names")
"""Captions and keywords; the values of other fields; labels, and file and folder names."""
EXACT = {column: f" {column}" for column in COLUMNS}
"""The names in `fields` under which whole keywords, ids and codes are kept. No field's name starts with a space."""


def stems(database: Database, words: Sequence[str]) -> list[str]:
    """Return the distinct stems that the index holds these words under, by having FTS5 stem them."""
    database.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.asked USING fts5 (text, tokenize = 'porter ascii')")
    database.execute("CREATE VIRTUAL TABLE IF NOT EXISTS temp.asked_terms USING fts5vocab (asked, row)")
    database.execute("INSERT OR REPLACE INTO asked (rowid, text) VALUES (1, ?)", " ".join(words))
    return [term for (term,) in database.execute("SELECT term FROM asked_terms")]


def occurrences(database: Database, stem: str, columns: Sequence[str]) -> tuple[Integers, Integers]:
    """Return the keys of the items that have a stem, and how often each has it."""
    only = () if set(columns) == set(COLUMNS) else columns
    sql = "SELECT doc AS n FROM word_places WHERE term = ?"
    if only:
        sql += f" AND col IN ({', '.join('?' * len(only))})"
    return np.unique(database.integers(sql, stem, *only), return_counts=True)


def texts(database: Database, keys: Integers) -> dict[int, str]:
    """Return the terms of each item's captions and keywords, joined by spaces."""
    sql = "SELECT id, substr(c0, 1, 1000) FROM words_content WHERE id IN (SELECT value FROM json_each(?))"
    return dict(database.execute(sql, json.dumps(keys.tolist())))


def exact_matches(database: Database, phrases: Sequence[str], columns: Sequence[str]) -> Integers:
    """Return the items that have one of the phrases as a whole keyword, id or code."""
    listed = "(SELECT value FROM json_each(?))"
    sql = f"SELECT item AS n FROM fields WHERE name IN {listed} AND value IN {listed}"
    return database.integers(sql, json.dumps([EXACT[column] for column in columns]), json.dumps(phrases))
