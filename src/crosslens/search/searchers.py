"""Hands out searchers that reflect the latest commit, whichever process made it."""

import functools
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import EncoderSlot
from crosslens.errors import EncoderError, ModelError, StoreError
from crosslens.index.mirror import latest_revision
from crosslens.index.snapshot import Snapshot
from crosslens.ingest.workers import Workers
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.models.saved import Model, Models
from crosslens.progress import Progress
from crosslens.records import UNTUNED, EncoderSpec, Tuning
from crosslens.search.query import QueryEncoder
from crosslens.search.searcher import Searcher
from crosslens.store import keywords
from crosslens.store.database import Database
from crosslens.store.vectors import Vectors, stored_encoder

if TYPE_CHECKING:
    from crosslens.ingest.reencoding import Reencoder

log = logging.getLogger(__name__)


class Searchers:
    """Keeps what is slow to make (encoders, models, snapshots) for as long as it is valid."""

    def __init__(self, database: Database, slot: EncoderSlot, progress: Progress) -> None:
        self._database, self._slot, self._progress = database, slot, progress
        self.models = Models(database, self._before_use)
        self._queries = functools.lru_cache(maxsize=4)(
            lambda spec, tuning: QueryEncoder(functools.partial(self.encoder, spec, tuning))
        )
        self._model = functools.lru_cache(maxsize=4)(lambda name, uid: self.models.load(name))
        self._snapshots: dict[Tuning, Snapshot] = {}
        self._searchers: dict[tuple[str, tuple[str, ...]], Searcher] = {}
        self._lock = threading.RLock()

    def spec(self) -> EncoderSpec:
        """Return the collection's encoder."""
        if not (spec := stored_encoder(self._database)):
            raise StoreError(f"{self._database.folder} has no images yet. Run `crosslens index FOLDER` first.")
        return spec

    def encoder(self, spec: EncoderSpec | None = None, tuning: Tuning = UNTUNED) -> Encoder:
        """Load an encoder, by default the collection's."""
        try:
            self._slot.load(spec := spec or self.spec())
        except EncoderError as error:
            raise EncoderError(f"Without its encoder this collection answers vector queries only. {error}") from error
        return self._slot.load(spec, tuning)

    def get(self, name: str | None = None, columns: Sequence[str] = keywords.COLUMNS) -> Searcher:
        """Return a searcher for a saved model, by default the active one."""
        name = self.models.resolve(name or self.models.active)
        model = self._model(name, self.models.uid(name))
        snapshot, key = self.snapshot(model.manifest.tuning), (model.manifest.uid, tuple(columns))
        with self._lock:
            if key not in self._searchers or self._searchers[key].snapshot is not snapshot:
                self._searchers[key] = self.over(model, columns, snapshot)
            return self._searchers[key]

    def prepare(self, name: str | None = None) -> None:
        """Bring a model's caches up to date. Whatever is wrong with the model is left for a search to say."""
        with suppress(ModelError, EncoderError):
            if stored_encoder(self._database):
                self.get(name).view.prepare()

    def _before_use(self, name: str) -> None:
        with self._progress("Projecting the collection", None):
            self.prepare(name)

    def over(
        self, model: Model, columns: Sequence[str] = keywords.COLUMNS, snapshot: Snapshot | None = None
    ) -> Searcher:
        """Return a new searcher for any model."""
        snapshot = snapshot or self.snapshot(model.manifest.tuning)
        if model.manifest.encoder not in (None, str(spec := snapshot.vectors.spec)):
            raise ModelError(
                f"{model.manifest.name} was trained on the vectors of {model.manifest.encoder}, not of {spec}. "
                "Train again, or run `crosslens models use zero-shot`."
            )
        untuned = functools.partial(self.get, ZERO_SHOT, columns) if any(model.manifest.tuning) else None
        return Searcher(snapshot, self._queries(spec, model.manifest.tuning), model, columns, untuned)

    def snapshot(self, tuning: Tuning = UNTUNED) -> Snapshot:
        """Return the latest snapshot. A tuned encoder first encodes what is new to it, unless someone else is."""
        if any(tuning) and self._vectors(tuning).caught_up != latest_revision(self._database)[0]:
            with suppress(Timeout), self.reencoding(wait=False):
                self.catch_up(tuning)
        with self._lock:
            held = self._snapshots.get(tuning)
            if not held or held.revision != latest_revision(self._database):
                held = self._snapshots[tuning] = Snapshot(self._database, self._vectors(tuning))
                self._searchers = {
                    key: one for key, one in self._searchers.items() if one.snapshot in self._snapshots.values()
                }
            return held

    def _vectors(self, tuning: Tuning) -> Vectors:
        return Vectors(self._database, self.spec(), tuning)

    def reencoding(self, *, wait: bool = True) -> FileLock:
        """Return the lock of whoever brings tuned encoders up to date."""
        return FileLock(self._database.folder / "reencoding.lock", blocking=wait)

    def catch_up(self, tuning: Tuning, workers: Workers | None = None, *, retry: bool = False) -> None:
        """Have a tuned encoder encode what it lacks."""
        if any(tuning) and (unread := self.reencoder(tuning, workers).catch_up(retry=retry)):
            log.warning("%d images cannot be read, so the fine-tuned model lacks them until `index` can.", unread)

    def reencoder(self, tuning: Tuning, workers: Workers | None = None) -> "Reencoder":
        """Return what encodes the collection's images and captions again."""
        from crosslens.ingest.reencoding import Reencoder

        load = functools.partial(self.encoder, None, tuning)
        tuned = replace(workers or Workers(load), encoder=load, weights=self._slot.files(tuning))
        return Reencoder(self._database, self._vectors(tuning), tuned, self._progress)
