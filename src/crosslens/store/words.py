"""The items' words as they are spelt, for completing and correcting a query. Postings have only their stems."""

from collections.abc import Mapping

from crosslens.store.backend import Backend

AFTER_ALL_TEXT = "\U0010ffff"
_LONGEST = 40  # letters


class Words:
    """Each word has the number of items that have it, in any part and whoever may see them."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def count(self, changes: Mapping[str, int]) -> None:
        """Add to the counts of some terms, or take away from them."""
        rows = sorted(row for row in changes.items() if row[1] and row[0].isalpha() and len(row[0]) <= _LONGEST)
        add_up = "(word) DO UPDATE SET items = words.items + excluded.items"
        self._backend.add_rows("words", ("word", "items"), rows, on_conflict=add_up)
        fallen = [word for word, change in rows if change < 0]
        self._backend.execute("DELETE FROM words WHERE items <= 0 AND word IN ?", fallen)

    def starting(self, start: str, limit: int) -> list[tuple[str, int]]:
        """Return the commonest words that begin so, with their counts."""
        sql = "SELECT word, items FROM words WHERE word BETWEEN ? AND ? ORDER BY items DESC, word LIMIT ?"
        return self._backend.rows(sql, start, start + AFTER_ALL_TEXT, limit)

    def all(self) -> list[str]:
        """Return every word, commonest first."""
        return self._backend.column("SELECT word FROM words ORDER BY items DESC, word")
