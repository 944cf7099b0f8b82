"""One space's vectors: of segments, of their parts, and of texts."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from crosslens.records import Floats, Integers
from crosslens.regions import SIZES, Regions
from crosslens.store.backend import Backend, SqlRow
from crosslens.store.captions import text_hash
from crosslens.store.changes import Changes, Mirrored
from crosslens.store.spaces import Space

VectorKind = Literal["image", "text", "grid"]
ImageKind = Literal["image", "grid", "regions", "perceptual_hash"]
Pictures = Literal["items", "extra_segments"]
"""The tables whose rows have a picture: an item's first, and its further ones."""
STORED = np.dtype("<f2")
_COLUMNS = ("space", "segment", "kind", "input_hash", "vector")
_WORDS_AT_ONCE = 32
_FEW_CHANGES = 50_000  # for more, scanning the table is quicker than looking each one up


class EncodedImage(NamedTuple):
    """What the encoder made of a segment."""

    views: Floats
    """The whole picture's vector, followed by those of its grid's cells if there are any."""
    input_hash: bytes | None = None
    """Of the pixels that went in, so that a file with the same pixels needs no encoding."""
    regions: bytes | None = None
    perceptual_hash: bytes | None = None

    def blobs(self) -> dict[ImageKind, bytes | None]:
        """Return the stored form of each kind. It is empty or None for one that is lacking."""
        views = self.views.astype(STORED)
        details: dict[ImageKind, bytes | None] = {"regions": self.regions, "perceptual_hash": self.perceptual_hash}
        return {"image": views[0].tobytes(), "grid": views[1:].tobytes(), **details}


class Vectors:
    """Vectors of two spaces never meet: each instance reads and writes one."""

    def __init__(self, backend: Backend, changes: Changes, space: Space) -> None:
        self._backend, self._changes, self.space = backend, changes, space
        self.spec, self.tuning = space.spec, space.tuning

    def _owner(self, kind: VectorKind) -> int:
        return self.space.text_space if kind == "text" else self.space.image_space

    def width(self, kind: VectorKind) -> int:
        """Return the length of the vectors, or 0 while there are none."""
        return int(self._backend.value(f"SELECT {kind}_width FROM spaces WHERE key = ?", self._owner(kind)) or 0)

    def region_sizes(self) -> bytes | None:
        """Return the header that all of the space's stored regions share, or None while there are none."""
        sizes: bytes | None = self._backend.value("SELECT region_sizes FROM spaces WHERE key = ?", self.space.key)
        return sizes

    def _note_width(self, kind: VectorKind, rows: Sequence[SqlRow]) -> None:
        if rows and not self.width(kind):
            width = len(rows[0][-1]) // STORED.itemsize
            self._backend.execute(f"UPDATE spaces SET {kind}_width = ? WHERE key = ?", width, self._owner(kind))

    def add_images(self, encoded: dict[int, EncodedImage], *, published: bool = True) -> None:
        """Store segments' vectors. Caches are told, unless the segments are new, and yet to be published."""
        space = self.space.image_space
        rows: dict[ImageKind, list[SqlRow]] = {}
        for segment, one in encoded.items():
            for kind, blob in one.blobs().items():
                if blob:
                    row = (space, segment, kind, one.input_hash if kind == "image" else None, blob)
                    rows.setdefault(kind, []).append(row)
        for own_rows in rows.values():
            self._backend.add_rows("vectors", _COLUMNS, own_rows, on_conflict="DO NOTHING" if published else "")
        self._note_width("image", rows.get("image", []))
        self._note_width("grid", rows.get("grid", []))
        if "regions" in rows and not self.region_sizes():
            sizes = rows["regions"][0][-1][: SIZES.itemsize]
            self._backend.execute("UPDATE spaces SET region_sizes = ? WHERE key = ?", sizes, space)
        if published:
            sql = """
                SELECT DISTINCT item FROM segments CROSS JOIN listings
                WHERE listings.asset = segments.asset AND segments.key IN ?"""
            items = self._backend.column(sql, list(encoded))
            self._changes.note("items", items)
            self._changes.note(
                "extra_segments", self._backend.column("SELECT key FROM extra_segments WHERE item IN ?", items)
            )

    def add_texts(self, encoded: Iterable[tuple[bytes, Floats]]) -> None:
        """Store vectors under the hashes of their texts."""
        rows = [(self.space.text_space, digest, vector.astype(STORED).tobytes()) for digest, vector in encoded]
        self._backend.add_rows("text_vectors", ("space", "hash", "vector"), rows, on_conflict="DO NOTHING")
        self._note_width("text", rows)
        self._changes.note(
            "captions", self._backend.column("SELECT key FROM captions WHERE hash IN ?", [row[1] for row in rows])
        )

    def of_texts(self, hashes: list[bytes]) -> dict[bytes, Floats]:
        """Return those of the texts' vectors that are stored."""
        rows = self._backend.rows(
            "SELECT hash, vector FROM text_vectors WHERE space = ? AND hash IN ?", self.space.text_space, hashes
        )
        return {digest: np.frombuffer(vector, STORED).astype(np.float32) for digest, vector in rows}

    def of_words(self, words: Sequence[str], encode: Callable[[Sequence[str]], Floats], *, keep: bool = True) -> Floats:
        """Return the vectors of keywords, labels or queries, encoding the new ones and, with `keep`, storing them."""
        hashes = {word: text_hash(word) for word in words}
        known = self.of_texts(list(hashes.values()))
        new = [word for word, digest in hashes.items() if digest not in known]
        for start in range(0, len(new), _WORDS_AT_ONCE):
            batch = new[start : start + _WORDS_AT_ONCE]
            # Rounded as if stored, so that results do not depend on whether they were.
            encoded = dict(
                zip(map(hashes.__getitem__, batch), encode(batch).astype(STORED).astype(np.float32), strict=True)
            )
            known |= encoded
            if keep and not self._backend.read_only:
                with self._backend.transaction():
                    self.add_texts(encoded.items())
        if not words:
            return np.zeros((0, self.width("text")), np.float32)
        return np.stack([known[hashes[word]] for word in words])

    def of_input(self, input_hash: bytes) -> EncodedImage | None:
        """Return what was stored for a segment that had the same pixels, if any had."""
        sql = """
            SELECT kind, vector FROM vectors WHERE space = ? AND segment = (
                SELECT segment FROM vectors WHERE input_hash = ? AND space = ? LIMIT 1
            )"""
        blobs = dict(self._backend.rows(sql, self.space.image_space, input_hash, self.space.image_space))
        if not blobs:
            return None
        width = len(blobs["image"]) // STORED.itemsize
        views = np.frombuffer(blobs["image"] + blobs.get("grid", b""), STORED).reshape(-1, width)
        return EncodedImage(views.astype(np.float32), input_hash, blobs.get("regions"), blobs.get("perceptual_hash"))

    def pictures_of_inputs(self, input_hashes: list[bytes]) -> dict[bytes, bytes]:
        """Return the pictures of the assets that had these pixels."""
        sql = """
            SELECT input_hash, picture FROM vectors CROSS JOIN segments CROSS JOIN assets
            WHERE segments.key = segment AND assets.key = asset AND space = ? AND input_hash IN ?"""
        return dict(self._backend.rows(sql, self.space.image_space, input_hashes))

    def grid_of(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return the grid of the items' first pictures, joined end to end, and which items have them."""
        sql = """
            SELECT items.key, 1, vector FROM items JOIN vectors USING (segment)
            WHERE space = ? AND kind = 'grid' AND items.key IN ?"""
        return self._aligned("grid", keys, sql)

    def blobs_of(self, table: Pictures, kind: ImageKind, keys: Integers) -> dict[int, bytes]:
        """Return the stored form of one kind, for those of a table's keys that have it."""
        present = "AND present" if table == "items" else ""
        sql = f"""
            SELECT own.key, vector FROM {table} AS own JOIN vectors USING (segment)
            WHERE space = ? AND kind = ? {present} AND own.key IN ?"""
        return dict(self._backend.rows(sql, self.space.image_space, kind, keys.tolist()))

    def regions_of(self, table: Pictures, keys: Integers) -> Regions | None:
        """Return some pictures' regions, which are zeros for one that has none; or None if the space has none."""
        if not (sizes := self.region_sizes()):
            return None
        stored = self.blobs_of(table, "regions", keys)
        return Regions.loads(sizes, [stored.get(key) for key in keys.tolist()])

    def of_items(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return the vectors of the items' first pictures and, for present items, 1 + their word counts."""
        sql = """
            SELECT items.key, word_count + 1, vector FROM items
            LEFT JOIN vectors ON vectors.segment = items.segment AND space = ? AND kind = 'image'
            WHERE present AND items.key IN ?"""
        return self._aligned("image", keys, sql)

    def of_extra_segments(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return the vectors of items' further pictures, and those items' keys."""
        sql = """
            SELECT extra_segments.key, item, vector FROM extra_segments JOIN vectors USING (segment)
            WHERE space = ? AND kind = 'image' AND extra_segments.key IN ?"""
        return self._aligned("image", keys, sql)

    def of_captions(self, keys: Integers) -> tuple[Floats, Integers]:
        """Return captions' vectors, and their items' keys."""
        sql = """
            SELECT captions.key, item, vector FROM captions JOIN text_vectors USING (hash)
            WHERE space = ? AND captions.key IN ?"""
        return self._aligned("text", keys, sql)

    def _aligned(self, kind: VectorKind, keys: Integers, sql: str) -> tuple[Floats, Integers]:
        """Run a query for rows of key, number and vector. What it does not find is zero."""
        distinct, places = np.unique(keys, return_inverse=True)
        with self._backend.transaction(write=False):
            found = self._backend.rows(sql, self._owner(kind), distinct.tolist())
            vectors = np.zeros((len(distinct), self.width(kind)), np.float32)
        numbers = np.zeros(len(distinct), np.int64)
        numbers[np.searchsorted(distinct, [row[0] for row in found])] = [row[1] for row in found]
        if encoded := [row for row in found if row[2]]:
            rows = np.searchsorted(distinct, [row[0] for row in encoded])
            vectors[rows] = np.frombuffer(b"".join([row[2] for row in encoded]), STORED).reshape(len(encoded), -1)
        return (vectors, numbers) if np.array_equal(distinct, keys) else (vectors[places], numbers[places])

    def progress(self) -> tuple[int, bool]:
        """Return the revision up to which everything was looked at, and whether anything could not be encoded."""
        rows = self._backend.rows("SELECT caught_up, incomplete FROM spaces WHERE key = ?", self.space.key)
        return rows[0] if rows else (0, False)

    def set_progress(self, revision: int, *, incomplete: bool) -> None:
        """Store what `progress` returns."""
        self._backend.execute(
            "UPDATE spaces SET caught_up = ?, incomplete = ? WHERE key = ?", revision, incomplete, self.space.key
        )

    def lacking_images(self, kind: ImageKind, since: int, until: int) -> list[tuple[int, int]]:
        """Return the segments that lack one kind, each with a listing, among the present items changed in between."""
        lacks = "NOT EXISTS (SELECT 1 FROM vectors WHERE vectors.segment = own.segment AND space = ? AND kind = ?)"
        has_pixels = "" if kind == "image" else "AND width IS NOT NULL"  # ready vectors have nothing but the vector
        covers = (
            f"SELECT segment, listing FROM items AS own WHERE present AND segment IS NOT NULL {has_pixels} AND {lacks}"
        )
        found = self._among_changed("items", since, until, covers, self.space.image_space, kind)
        if kind != "grid":
            extras = f"""
                SELECT segment, listing FROM extra_segments AS own
                JOIN segments ON segments.key = segment JOIN assets ON assets.key = asset WHERE {lacks} {has_pixels}"""
            found += self._among_changed("extra_segments", since, until, extras, self.space.image_space, kind)
        return sorted(dict(found).items())

    def lacking_captions(self, since: int, until: int) -> list[int]:
        """Return one caption's key for each text that has no vector, among the captions changed in between."""
        sql = """
            SELECT hash, key FROM captions AS own WHERE NOT EXISTS (SELECT 1
            FROM text_vectors WHERE hash = own.hash AND space = ?)"""
        return sorted(dict(self._among_changed("captions", since, until, sql, self.space.text_space)).values())

    def _among_changed(self, table: Mirrored, since: int, until: int, sql: str, *parameters: object) -> list[SqlRow]:
        keys = self._changes.between(table, since, until) if since else None
        if keys is None or len(keys) > _FEW_CHANGES:
            return self._backend.rows(sql, *parameters)
        return self._backend.rows(f"{sql} AND own.key IN ?", *parameters, keys.tolist())
