"""Hands out searchers that reflect the latest commit, whichever process made it."""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress

from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import EncoderSlot
from crosslens.errors import EncoderError, ModelError, StoreError
from crosslens.index.snapshot import Snapshot
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.models.saved import Model, ModelRegistry
from crosslens.records import UNTUNED, EncoderSpec, Tuning
from crosslens.search.audience import OWNER, Audience
from crosslens.search.query import QueryEncoder
from crosslens.search.searcher import Searcher
from crosslens.store import Store
from crosslens.store.spaces import Space
from crosslens.store.store import State


class Searchers:
    """Keeps what is slow to make (encoders, models, snapshots) for as long as it is valid. It writes only caches."""

    def __init__(self, store: Store, slot: EncoderSlot, models: ModelRegistry) -> None:
        self._store, self._slot, self.models = store, slot, models
        self._queries = functools.lru_cache(maxsize=4)(self._query_encoder)
        self._model = functools.lru_cache(maxsize=4)(lambda name, uid: models.load(name))
        self._snapshots: dict[int, Snapshot] = {}
        self._searchers: dict[tuple[str, Audience], Searcher] = {}
        self._known: tuple[State | None, dict[tuple[str | None, Audience], Searcher]] = (None, {})
        self._lock = threading.RLock()

    def space(self, tuning: Tuning = UNTUNED) -> Space:
        """Return the collection's space, or a tuned form of it."""
        spaces = self._store.spaces
        if not (base := spaces.active()):
            raise StoreError(f"{self._store.name} has no images yet. Run `crosslens index FOLDER` first.")
        if not any(tuning):
            return base
        for space in spaces.tuned(base):
            if space.tuning == tuning:
                return space
        raise ModelError("That model's tuned encoder has not encoded this collection. `models use` has it do so.")

    def spec(self) -> EncoderSpec:
        """Return the collection's encoder."""
        return self.space().spec

    def encoder(self, spec: EncoderSpec | None = None, tuning: Tuning = UNTUNED) -> Encoder:
        """Load an encoder, by default the collection's."""
        spec = spec or self.spec()
        try:
            self._slot.load(spec)
        except EncoderError as error:
            raise EncoderError(f"Without its encoder this collection answers vector queries only. {error}") from error
        return self._slot.load(spec, tuning)

    def _query_encoder(self, spec: EncoderSpec, tuning: Tuning) -> QueryEncoder:
        return QueryEncoder(functools.partial(self.encoder, spec, tuning), calibrated=spec.aligned and not any(tuning))

    def get(self, name: str | None = None, audience: Audience = OWNER) -> Searcher:
        """Return a searcher for a saved model, by default the active one."""
        return self._in_state(self._store.state(), name, audience)

    def _in_state(self, state: State, name: str | None, audience: Audience) -> Searcher:
        known_state, known = self._known
        if state != known_state:
            self._known = (state, known := {})
        if (name, audience) not in known:
            known[name, audience] = self._look_up(name, audience)
        return known[name, audience]

    def _look_up(self, name: str | None, audience: Audience) -> Searcher:
        with self._store.transaction(write=False):  # `reencode` switches the space and the model together
            name = self.models.resolve(name or self.models.active)
            model = self._model(name, self.models.uid(name))
            space = self.space()
            model.manifest.check_fits(space.spec)
            if any(model.manifest.tuning):
                space = self.space(model.manifest.tuning)
        snapshot = self._snapshot_of(space)
        key = (model.manifest.uid, audience)
        with self._lock:
            if key not in self._searchers or self._searchers[key].whole is not snapshot:
                self._searchers[key] = self.over(model, audience, snapshot)
            return self._searchers[key]

    def run[Result](
        self, work: Callable[[Searcher], Result], name: str | None = None, audience: Audience = OWNER
    ) -> Result:
        """Do some work with a searcher, and again if `reencode` has deleted its space meanwhile."""
        while True:
            state = self._store.state()
            try:
                result = work(self._in_state(state, name, audience))
            except Exception:
                if self._store.state().space == state.space:
                    raise
            else:
                if self._store.state().space == state.space:
                    return result

    def prepare(self, name: str | None = None) -> None:
        """Bring a model's caches up to date. Whatever is wrong with the model is left for a search to say."""
        self.snapshot().prepare()
        with suppress(ModelError, EncoderError):
            self.get(name).view.prepare()

    def over(self, model: Model, audience: Audience = OWNER, snapshot: Snapshot | None = None) -> Searcher:
        """Return a new searcher for any model."""
        tuning = model.manifest.tuning
        snapshot = snapshot or self.snapshot(tuning)
        model.manifest.check_fits(snapshot.space.spec)
        untuned = functools.partial(self.get, ZERO_SHOT, audience) if any(tuning) else None
        return Searcher(snapshot, self._queries(snapshot.space.spec, tuning), model, audience, untuned)

    def snapshot(self, tuning: Tuning = UNTUNED) -> Snapshot:
        """Return the latest snapshot."""
        return self._snapshot_of(self.space(tuning))

    def _snapshot_of(self, space: Space) -> Snapshot:
        with self._lock:
            held = self._snapshots.get(space.key)
            if not held or held.revision != self._store.changes.latest():
                held = held.refreshed() if held and held.space == space else Snapshot(self._store, space)
                same_encoder = {key: one for key, one in self._snapshots.items() if one.space.spec == space.spec}
                self._snapshots = same_encoder | {space.key: held}
                self._searchers = {
                    key: one for key, one in self._searchers.items() if one.whole in self._snapshots.values()
                }
            return held
