"""Spaces: the encoders whose vectors a collection holds, and which of them searches use."""

from dataclasses import dataclass
from typing import Literal

from crosslens.records import UNTUNED, EncoderSpec, Tuning
from crosslens.store.backend import Backend, SqlRow

SpaceState = Literal["building", "active", "retired"]
_SELECT = "SELECT key, name, revision, preset, image_tuning, text_tuning, state, base FROM spaces"
_DELETED_AT_ONCE = 20_000


@dataclass(frozen=True)
class Space:
    """An encoder with its revision, preset and tuning. A tuned space shares its base's vectors for an untuned side."""

    key: int
    spec: EncoderSpec
    tuning: Tuning
    state: SpaceState
    base: int | None = None

    @property
    def image_space(self) -> int:
        """The key of the space that holds its image vectors."""
        return self.key if self.base is None or self.tuning.image else self.base

    @property
    def text_space(self) -> int:
        """The key of the space that holds its text vectors."""
        return self.key if self.base is None or self.tuning.text else self.base


def _space(row: SqlRow) -> Space:
    return Space(row[0], EncoderSpec(*row[1:4]), Tuning(*row[4:6]), *row[6:])


class Spaces:
    """One untuned space is active at a time. Each tuned form of it is a space of its own."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def all(self) -> list[Space]:
        """Return the spaces, oldest first."""
        return [_space(row) for row in self._backend.rows(f"{_SELECT} ORDER BY key")]

    def active(self) -> Space | None:
        """Return the collection's space, which its first items fix."""
        rows = self._backend.rows(f"{_SELECT} WHERE base IS NULL AND state = 'active'")
        return _space(rows[0]) if rows else None

    def unfinished(self) -> Space | None:
        """Return the space that the collection is being moved to."""
        rows = self._backend.rows(f"{_SELECT} WHERE base IS NULL AND state = 'building'")
        return _space(rows[0]) if rows else None

    def tuned(self, base: Space) -> list[Space]:
        """Return the tuned forms of a space."""
        return [_space(row) for row in self._backend.rows(f"{_SELECT} WHERE base = ? AND state != 'retired'", base.key)]

    def create(
        self, spec: EncoderSpec, state: SpaceState, tuning: Tuning = UNTUNED, base: Space | None = None
    ) -> Space:
        """Add a space with no vectors."""
        row = (spec.name, spec.revision, spec.preset, *tuning, state, base.key if base else None)
        columns = ("name", "revision", "preset", "image_tuning", "text_tuning", "state", "base")
        (key,) = self._backend.insert("spaces", columns, [row])
        return _space((key, *row))

    def start(self, spec: EncoderSpec) -> Space:
        """Return an active space for the first items. One that an earlier attempt left empty gives way."""
        with self._backend.transaction():
            space = self.active()
            if space and (space.spec == spec or self._backend.value("SELECT max(key) FROM items")):
                return space
            if space:
                self.retire(space)
            return self.create(spec, "active")

    def activate(self, space: Space) -> None:
        """Put a space into use. An untuned one retires the space before it, with its tuned forms."""
        with self._backend.transaction():
            if space.base is None and (old := self.active()):
                self.retire(old)
            self._backend.execute("UPDATE spaces SET state = 'active' WHERE key = ?", space.key)

    def retire(self, space: Space) -> None:
        """Take a space and its tuned forms out of use, for `prune` to delete."""
        with self._backend.transaction():
            self._backend.execute("UPDATE spaces SET state = 'retired' WHERE ? IN (key, base)", space.key)

    def prune(self) -> None:
        """Delete the retired spaces and their vectors, in short transactions."""
        backend = self._backend
        for space in backend.column("SELECT key FROM spaces WHERE state = 'retired'"):
            for table in ("vectors", "text_vectors"):
                keys = backend.integers(f"SELECT key AS n FROM {table} WHERE space = ?", space).tolist()
                for start in range(0, len(keys), _DELETED_AT_ONCE):
                    with backend.transaction():
                        backend.execute(f"DELETE FROM {table} WHERE key IN ?", keys[start : start + _DELETED_AT_ONCE])
            with backend.transaction():
                backend.execute("DELETE FROM spaces WHERE key = ?", space)
