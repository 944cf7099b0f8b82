"""Vectors, kept by what was encoded so that nothing is encoded twice."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Literal

import numpy as np

from crosslens.records import UNTUNED, EncoderSpec, Floats, Integers, Tuning
from crosslens.store.database import Database

Kind = Literal["image", "text", "regions"]
_STORED = np.dtype("<f2")


def content_hash(content: bytes) -> bytes:
    """Name some pixels or a text."""
    return hashlib.sha256(content).digest()[:16]


def stored_encoder(database: Database) -> EncoderSpec | None:
    """Return the collection's encoder, which its first image fixes."""
    setting = database.setting("encoder")
    return EncoderSpec(**setting) if setting else None


class Vectors:
    """One encoder's vectors. A tuned encoder shares those of any side that is not tuned."""

    def __init__(self, database: Database, spec: EncoderSpec, tuning: Tuning = UNTUNED) -> None:
        self._database, self.spec, self.tuning = database, spec, tuning
        self.tag, self._image_tag, self._text_tag = (
            content_hash(f"{spec}{weights}".encode(errors="replace")).hex()[:12]
            for weights in ("".join(tuning), *tuning)
        )

    def tag_of(self, kind: Kind) -> str:
        """Name what made one kind of vector. `tag` names the whole encoder."""
        return self._text_tag if kind == "text" else self._image_tag

    @property
    def caught_up(self) -> int:
        """The revision of the store up to which a tuned encoder has encoded everything."""
        return int(self._database.setting(f"caught up {self.tag}") or 0)

    @caught_up.setter
    def caught_up(self, revision: int) -> None:
        self._database.set_setting(f"caught up {self.tag}", revision)

    def has(self, kind: Kind, digest: bytes) -> bool:
        """Say whether this content is encoded already."""
        sql = "SELECT 1 FROM vectors WHERE hash = ? AND kind = ? AND encoder = ?"
        return bool(self._database.value(sql, digest, kind, self.tag_of(kind)))

    def add(self, kind: Kind, vectors: Iterable[tuple[bytes, Floats]]) -> None:
        """Store vectors under the hashes of their content."""
        rows = [(self.tag_of(kind), kind, digest, vector.astype(_STORED).tobytes()) for digest, vector in vectors]
        self._database.execute_many("INSERT OR IGNORE INTO vectors VALUES (?, ?, ?, ?)", rows)
        if rows and not self.width(kind):
            self._database.set_setting(f"width {self.tag_of(kind)} {kind}", len(rows[0][3]) // _STORED.itemsize)
            self._database.set_setting("encoder", asdict(stored_encoder(self._database) or self.spec))

    def add_views(self, images: Sequence[tuple[bytes, Floats]]) -> None:
        """Store what `Encoder.encode_views` gives."""
        self.add("image", ((digest, views[0]) for digest, views in images))
        self.add("regions", ((digest, views[1:].ravel()) for digest, views in images if len(views) > 1))

    def drop_tuned(self) -> None:
        """Delete the vectors of the tuned sides, and the settings that name them."""
        for tag in {tag for tag, name in zip((self._image_tag, self._text_tag), self.tuning, strict=True) if name}:
            self._database.execute("DELETE FROM vectors WHERE encoder = ?", tag)
            self._database.execute("DELETE FROM settings WHERE instr(name, ?) OR instr(name, ?)", tag, self.tag)

    def width(self, kind: Kind) -> int:
        """Return the length of the vectors, or 0 while there are none."""
        return int(self._database.setting(f"width {self.tag_of(kind)} {kind}") or 0)

    def by_hash(self, kind: Kind, digests: Iterable[bytes]) -> dict[bytes, Floats]:
        """Return those of the vectors that exist."""
        sql = "SELECT vector FROM vectors WHERE hash = ? AND kind = ? AND encoder = ?"
        blobs = ((digest, self._database.value(sql, digest, kind, self.tag_of(kind))) for digest in digests)
        return {digest: np.frombuffer(blob, _STORED).astype(np.float32) for digest, blob in blobs if blob}

    def of_words(self, words: Sequence[str], encode: Callable[[Sequence[str]], Floats]) -> Floats:
        """Return the vectors of keywords or label names, encoding and storing the new ones."""
        digests = {word: content_hash(word.encode()) for word in words}
        known = self.by_hash("text", digests.values())
        new = [word for word, digest in digests.items() if digest not in known]
        for batch in (new[start : start + 32] for start in range(0, len(new), 32)):
            encoded = encode(batch)
            with self._database.transaction():
                self.add("text", zip(map(digests.__getitem__, batch), encoded, strict=True))
        known |= self.by_hash("text", map(digests.__getitem__, new))
        return np.array([known[digests[word]] for word in words], np.float32).reshape(len(words), self.width("text"))

    def regions_of(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return the items' region vectors, joined end to end, and which items have them."""
        return self._rows("regions", keys, "1", "items ON items.key = value", "pixel_hash")

    def of_items(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return image vectors and, as 1 + the word count, which items are present. The others are zero."""
        return self._rows("image", keys, "word_count + 1", "items ON items.key = value AND present", "pixel_hash")

    def of_captions(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return caption vectors and their items' keys. Those deleted or not yet encoded are zero."""
        return self._rows("text", keys, "item", "captions ON captions.key = value", "captions.hash")

    def _rows(self, kind: Kind, keys: Integers, extra: str, join: str, digest: str) -> tuple[Floats, Integers]:
        sql = f"""
            SELECT wanted.key, {extra}, vector FROM json_each(?) AS wanted CROSS JOIN {join}
            CROSS JOIN vectors ON vectors.hash = {digest} AND kind = ? AND encoder = ?"""
        found = self._database.execute(sql, json.dumps(keys.tolist()), kind, self.tag_of(kind)).fetchall()
        vectors, extras = np.zeros((len(keys), self.width(kind)), np.float32), np.zeros(len(keys), np.int64)
        if found:
            places, values, blobs = zip(*found, strict=True)
            vectors[list(places)] = np.frombuffer(b"".join(blobs), _STORED).reshape(len(found), -1)
            extras[list(places)] = values
        return vectors, extras


def drop_unused_vectors(database: Database) -> None:
    """Delete the vectors that no item or caption refers to."""
    database.execute(
        "DELETE FROM vectors WHERE hash NOT IN (SELECT pixel_hash FROM items UNION SELECT hash FROM captions)"
    )
