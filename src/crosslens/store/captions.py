"""Items' captions, each with a key under which it is ranked."""

from collections import defaultdict

from crosslens.records import content_hash
from crosslens.store.backend import Backend
from crosslens.store.changes import Changes


def text_hash(text: str) -> bytes:
    """Name a text, so that it is encoded once however many items have it."""
    return content_hash(text.encode())


class Captions:
    """A caption's key stays with its item and its place among that item's captions."""

    def __init__(self, backend: Backend, changes: Changes) -> None:
        self._backend, self._changes = backend, changes

    def read(self, keys: list[int]) -> dict[int, str]:
        """Return the texts of those captions that exist."""
        return dict(self._backend.rows("SELECT key, text FROM captions WHERE key IN ?", keys))

    def count(self) -> int:
        """Count the captions of present items."""
        hidden = "SELECT count(*) FROM items CROSS JOIN captions WHERE NOT present AND item = items.key"
        return int(self._backend.value("SELECT count(*) FROM captions") - self._backend.value(hidden))

    def count_known(self, texts: list[str]) -> int:
        """Count those of some distinct texts that are captions."""
        return len(
            self._backend.rows("SELECT DISTINCT hash FROM captions WHERE hash IN ?", list(map(text_hash, texts)))
        )

    def replace(self, wanted: dict[int, list[str]], *, known: list[int]) -> None:
        """Give items these captions, and delete the vectors of texts that no caption has any more.

        Only the `known` items can have captions already.
        """
        backend = self._backend
        stored = defaultdict(list)
        for item, key, text in backend.rows(
            "SELECT item, key, text FROM captions WHERE item IN ? ORDER BY item, key", known
        ):
            stored[item].append((key, text))
        added, rewritten, deleted, dropped_texts = [], [], [], []
        for item, texts in wanted.items():
            old = stored.get(item, [])
            for (key, old_text), text in zip(old, texts, strict=False):
                if text != old_text:
                    rewritten.append((text, text_hash(text), key))
                    dropped_texts.append(old_text)
            added += [(item, text, text_hash(text)) for text in texts[len(old) :]]
            deleted += [key for key, _ in old[len(texts) :]]
            dropped_texts += [text for _, text in old[len(texts) :]]
        backend.update_rows("captions", ("text", "hash"), "key", rewritten)
        backend.execute("DELETE FROM captions WHERE key IN ?", deleted)
        new_keys = backend.insert("captions", ("item", "text", "hash"), added)
        sql = """
            DELETE FROM text_vectors WHERE hash IN ? AND NOT EXISTS (SELECT 1
            FROM captions WHERE hash = text_vectors.hash)"""
        backend.execute(sql, list(map(text_hash, dropped_texts)))
        self._changes.note("captions", [*(key for *_, key in rewritten), *deleted, *new_keys])
