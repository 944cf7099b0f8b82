"""Changes that the owner makes by hand. They need no indexer's lock, and they outlast indexing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from crosslens.description import Description
from crosslens.encoders.choice import choose_spec
from crosslens.errors import ImageError, QueryError, UnknownItemError
from crosslens.ingest import uploads
from crosslens.ingest.backlog import Backlog
from crosslens.ingest.encoding import ImageWork, Wanted
from crosslens.ingest.item_parts import ItemParts, describe, tidy_texts
from crosslens.ingest.reading import FileReader, completed
from crosslens.ingest.tally import Tally
from crosslens.ingest.teaching import end_counter_examples
from crosslens.ingest.writing import Writer
from crosslens.locators import Upload
from crosslens.records import Floats, content_hash
from crosslens.sources.table import column_name
from crosslens.store import Store
from crosslens.store.captions import text_hash
from crosslens.store.edits import with_changes
from crosslens.store.listing import Listing
from crosslens.store.sources import UPLOADS
from crosslens.store.spaces import Space
from crosslens.store.staging import Change


class Editor:
    """Edits items, given by their ids or paths."""

    def __init__(self, store: Store, backlog: Backlog) -> None:
        self._store, self._backlog = store, backlog

    @contextmanager
    def _editing(self, captions: Sequence[str] = ()) -> Iterator[None]:
        """Commit the block with its captions' vectors. Then encode whatever else it brought, in any space."""
        store, space = self._store, self._store.spaces.active()
        encoded = []
        if space and captions:
            vectors = store.vectors(space).of_words(captions, partial(self._encode_texts, space), keep=False)
            encoded = list(zip(map(text_hash, captions), vectors, strict=True))
        with store.transaction():
            since = store.changes.latest().number
            yield
            if space and space == store.spaces.active():
                store.vectors(space).add_texts(encoded)
            until = store.changes.latest().number
        self._backlog.clear_edit(since, until)

    def _encode_texts(self, space: Space, texts: Sequence[str]) -> Floats:
        return self._backlog.slot.load(space.spec).encode_texts(texts)

    def update(self, public_id: str, parts: ItemParts) -> int:
        """Replace an item's captions, keywords or labels, or set fields. Return its key."""
        store = self._store
        given = describe(store, parts)
        with self._editing(given.captions):
            key = store.items.find(public_id)
            edits = store.edits.of_item(key)
            if parts.get("captions") is not None:
                edits.captions = given.captions
            if parts.get("keywords") is not None:
                edits.keywords = given.keywords
            if parts.get("labels") is not None:
                dropped = dict.fromkeys(store.items.read([key])[key].labels, False)
                edits.updated_labels = with_changes(edits.updated_labels | dropped, dict.fromkeys(given.labels, True))
                for label in given.labels:
                    end_counter_examples(store, label, [key])
            edits.set_fields(given)
            store.edits.save(key, edits)
            store.publish([key])
            if not store.items.ids_of([key]):
                raise QueryError("That would leave the item with no picture and no words. Delete it instead.")
        return key

    def add(self, content: bytes, public_id: str | None, parts: ItemParts) -> int:
        """Keep an image's bytes in the collection's own folder, and index it. Return its key."""
        store, given_id = self._store, next(iter(tidy_texts(public_id)), "")
        given = describe(store, parts)
        if given_id and self._is_same_upload(given_id, content):  # a request that was sent again
            return self.update(given_id, parts)
        words = Description.joined([given])
        words.fields = {name: values for name, values in words.fields.items() if values}
        space = store.spaces.active() if store.items.last_key() else None
        encoder = self._backlog.slot.load(space.spec if space else choose_spec(None, None, None))
        with uploads.kept(store, content, given_id) as upload:
            vectors = store.vectors(space or store.spaces.start(encoder.spec))
            listing = Listing(upload, 0, given_id, upload.path, "uploaded", words.dumps())
            work = ImageWork(FileReader(store.files.content, store=store, space=vectors.space), Wanted.by(vectors))
            (reading,) = completed(work(encoder, [Change(listing)]))
            if reading.problems:
                raise ImageError(f"Cannot add the image: {reading.problems[0].reason}.")
            with self._editing(given.captions):
                if given_id and store.items.key_of(given_id):
                    raise QueryError(f"The id {given_id!r} is taken. Choose another, or update that item.")
                source = store.sources.at(UPLOADS) or store.sources.new(UPLOADS)
                store.sources.save(source)
                tally = Tally(store)
                listing.source, (listing.item,) = source.key, store.items.create(1)
                Writer(store, vectors, tally).write([reading])
        return listing.item

    def _is_same_upload(self, given_id: str, content: bytes) -> bool:
        listings = self._store.listings.of_item(self._store.items.key_of(given_id) or 0)
        return any(
            isinstance(one.locator, Upload) and one.asset and one.asset.hash == content_hash(content)
            for one in listings
        )

    def delete(self, public_id: str) -> int:
        """Take an item out until it is reverted, and return its key. A source's file is not touched."""
        store = self._store
        with store.transaction():
            key = store.items.find(public_id)
            store.edits.set_deleted(key, store.changes.latest().number or 1)
            store.publish([key])
        uploads.move_to_trash(store, key)
        return key

    def revert(self, public_id: str, parts: Sequence[str]) -> int:
        """Undo an item's deletion or, if it is present, some or all of its edits. Return its key."""
        store = self._store
        deleted = [] if parts else store.items.find_deleted(public_id)
        holder = store.items.key_of(public_id)
        with self._editing():
            # Another item may have taken a deleted one's id. Its own edits then go first.
            if deleted and not (holder and self._revertible(holder)):
                key = deleted[0]
                store.edits.set_deleted(key, 0)
            else:
                key = store.items.find(public_id)
                self._drop_edits(key, public_id, [column_name(part) for part in parts])
            store.publish([key])
            if not store.items.ids_of([key]):
                if holder and holder != key:
                    raise UnknownItemError(f"{public_id!r} is another product now, and is neither deleted nor edited.")
                raise UnknownItemError(f"No source lists {public_id!r} now. Index it again, then revert it.")
            uploads.restore_from_trash(store, key)
        return key

    def _revertible(self, key: int) -> list[str]:
        edits = self._store.edits.of_item(key)
        return [part for part in edits.parts() if part != "labels" or edits.updated_labels]

    def _drop_edits(self, key: int, public_id: str, parts: list[str]) -> None:
        edits = self._store.edits.of_item(key)
        edited = ", ".join(edits.parts()) or "none"
        if unknown := [part for part in parts if part not in edits.parts()]:
            raise QueryError(f"{public_id!r} has no edit of {unknown[0]!r}. Its edited parts: {edited}.")
        if not parts:
            if not self._revertible(key):
                hint = " To drop the labels that you gave it, name the part labels." if edits.labels else ""
                raise QueryError(f"{public_id!r} is neither deleted nor edited.{hint}")
            edits.updated_labels = {}
        edits.drop(parts or [part for part in edits.parts() if part != "labels"])
        self._store.edits.save(key, edits)
