"""The one interface to a collection's record."""

import copy
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, cast

from crosslens.progress import Advance
from crosslens.store import copying
from crosslens.store.address import Address
from crosslens.store.assets import Assets
from crosslens.store.backend import Backend
from crosslens.store.captions import Captions
from crosslens.store.changes import Changes
from crosslens.store.clicks import Clicks
from crosslens.store.comparisons import Comparisons
from crosslens.store.downloads import Downloads
from crosslens.store.edits import EditLog
from crosslens.store.fields import FieldIndex
from crosslens.store.items import Items
from crosslens.store.jobs import StoredJobs
from crosslens.store.labels import Labels
from crosslens.store.listings import Listings
from crosslens.store.marks import Marks
from crosslens.store.models import StoredModels
from crosslens.store.past_queries import PastQueries
from crosslens.store.postings import Postings
from crosslens.store.previews import Previews
from crosslens.store.publishing import Publisher
from crosslens.store.remembering import Remembering
from crosslens.store.searches import Searches
from crosslens.store.sources import Sources
from crosslens.store.spaces import Space, Spaces
from crosslens.store.splits import Splits
from crosslens.store.staging import Staging
from crosslens.store.vectors import Vectors
from crosslens.store.words import Words


class State(NamedTuple):
    """The active space's key, and what changes with the items or the models."""

    space: int | None
    rest: tuple[int | None, ...]


class Store:
    """Each attribute holds the queries for one part of the record.

        source ─lists─▶ item ─has─▶ asset ─is cut into─▶ segment ─has, in each space─▶ vector

    Whatever changes listings or edits must `publish` their items in the same transaction.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.name, self.is_shared, self.longest_name = backend.name, backend.is_shared, backend.longest_name
        self.files = backend.files
        self.uploads = backend.files.shown("uploads")
        self.changes = Changes(backend)
        self.sources = Sources(backend)
        self.listings = Listings(backend)
        self.assets = Assets(backend)
        self.downloads = Downloads(backend)
        self.items = Items(backend, self.uploads)
        self.edits = EditLog(backend)
        self.labels = Labels(backend)
        self.marks = Marks(backend)
        self.captions = Captions(backend, self.changes)
        self.fields = FieldIndex(backend)
        self.postings = Postings(backend)
        self.words = Words(backend)
        self.spaces = Spaces(backend)
        self.clicks = Clicks(backend)
        self.searches = Searches(backend)
        self.past_queries = PastQueries(backend)
        self.comparisons = Comparisons(backend)
        self.splits = Splits(backend)
        self.models = StoredModels(backend)
        self.previews = Previews(backend)
        self.jobs = StoredJobs(backend)
        publisher = Publisher(backend)
        self.publish, self.merge, self.erase = publisher.publish, publisher.merge, publisher.erase

    @property
    def folder(self) -> Path:
        """The collection's folder on this machine."""
        return self._backend.folder

    @property
    def read_only(self) -> bool:
        """Whether writing would be refused."""
        return self._backend.read_only

    @property
    def cache(self) -> Path:
        """A writable folder for what can be rebuilt from the tables."""
        return self._backend.cache

    def transaction(self, *, write: bool = True) -> AbstractContextManager[None]:
        """Commit the block's changes together or not at all. With `write=False`, read as of one moment."""
        return self._backend.transaction(write=write)

    def indexing(self) -> AbstractContextManager[None]:
        """Be the only one to index, remove or re-encode."""
        return self._backend.lock("indexer", "indexed")

    def training(self) -> AbstractContextManager[None]:
        """Be the only one to train."""
        return self._backend.lock("trainer", "trained")

    def vectors(self, space: Space) -> Vectors:
        """Return one space's vectors."""
        return Vectors(self._backend, self.changes, space)

    def state(self) -> State:
        """Return, in one query, what tells whether a searcher is still the right one."""
        sql = """
            SELECT (SELECT key FROM spaces WHERE base IS NULL AND state = 'active'),
                (SELECT nonce FROM changes ORDER BY revision DESC LIMIT 1),
                (SELECT max(key) FROM model_history), (SELECT max(key) FROM models), (SELECT count(*) FROM models)"""
        space, *rest = self._backend.rows(sql)[0]
        return State(space, tuple(rest))

    def remembering(self) -> Store:
        """Return this store for one revision, with `fields`, `postings` and `labels` that remember small answers."""
        store, reader = copy.copy(self), cast(Backend, Remembering(self._backend))
        store.fields, store.postings, store.labels = FieldIndex(reader), Postings(reader), Labels(reader)
        return store

    def viewed_by(self, source: int) -> Store:
        """Return this store with `fields` and `postings` limited to a source's views, which `items.with_view` names."""
        viewed = copy.copy(self)
        viewed.fields, viewed.postings = FieldIndex(self._backend, source), Postings(self._backend, source)
        return viewed

    def staging(self) -> Staging:
        """Return an empty place for what a source lists now. The indexer's lock covers one at a time."""
        return Staging(self._backend, self.listings)

    @contextmanager
    def copied(self, target: Address, advance: Advance) -> Iterator[Store]:
        """Yield a copy as of one moment, which appears at `target` when the block ends, or not at all."""
        with copying.copied(self._backend, target, advance) as backend:
            yield Store(backend)
