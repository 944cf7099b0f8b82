"""Hands out searchers that reflect the latest commit, whichever process made it."""

import functools
import threading
from collections.abc import Sequence

from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import EncoderSlot
from crosslens.errors import EncoderError, ModelError, StoreError
from crosslens.index.mirror import latest_revision
from crosslens.index.snapshot import Snapshot
from crosslens.models.saved import Model, Models
from crosslens.records import EncoderSpec
from crosslens.search.query import QueryEncoder
from crosslens.search.searcher import Searcher
from crosslens.store import keywords
from crosslens.store.database import Database
from crosslens.store.vectors import Vectors, stored_encoder


class Searchers:
    """Keeps what is slow to make (encoders, models, snapshots) for as long as it is valid."""

    def __init__(self, database: Database, slot: EncoderSlot) -> None:
        self._database, self._slot, self.models = database, slot, Models(database)
        self._queries = functools.lru_cache(maxsize=4)(lambda spec: QueryEncoder(functools.partial(self.encoder, spec)))
        self._model = functools.lru_cache(maxsize=4)(lambda name, uid: self.models.load(name))
        self._snapshot: Snapshot | None = None
        self._searchers: dict[tuple[str, tuple[str, ...]], Searcher] = {}
        self._lock = threading.RLock()

    def spec(self) -> EncoderSpec:
        """Return the collection's encoder."""
        if not (spec := stored_encoder(self._database)):
            raise StoreError(f"{self._database.folder} has no images yet. Run `crosslens index FOLDER` first.")
        return spec

    def encoder(self, spec: EncoderSpec | None = None) -> Encoder:
        """Load an encoder, by default the collection's."""
        try:
            return self._slot.load(spec or self.spec())
        except EncoderError as error:
            raise EncoderError(f"Without its encoder this collection answers vector queries only. {error}") from error

    def get(self, name: str | None = None, columns: Sequence[str] = keywords.COLUMNS) -> Searcher:
        """Return a searcher for a saved model, by default the active one."""
        name = self.models.resolve(name or self.models.active)
        with self._lock:
            model, snapshot = self._model(name, self.models.uid(name)), self.snapshot()
            key = (model.manifest.uid, tuple(columns))
            if key not in self._searchers:
                self._searchers[key] = self.over(model, columns, snapshot)
            return self._searchers[key]

    def over(
        self, model: Model, columns: Sequence[str] = keywords.COLUMNS, snapshot: Snapshot | None = None
    ) -> Searcher:
        """Return a new searcher for any model."""
        snapshot = snapshot or self.snapshot()
        if model.manifest.encoder not in (None, str(spec := snapshot.vectors.spec)):
            raise ModelError(
                f"{model.manifest.name} was trained on the vectors of {model.manifest.encoder}, not of {spec}. "
                "Train again, or run `crosslens models use zero-shot`."
            )
        return Searcher(snapshot, self._queries(spec), model, columns)

    def snapshot(self) -> Snapshot:
        """Return the latest snapshot."""
        with self._lock:
            if not self._snapshot or self._snapshot.revision != latest_revision(self._database):
                self._snapshot, self._searchers = Snapshot(self._database, Vectors(self._database, self.spec())), {}
            return self._snapshot
