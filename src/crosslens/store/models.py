"""Saved models, as the JSON and ONNX that they are stored as, and the order in which they were active."""

from typing import NamedTuple

from crosslens.store.backend import Backend


class StoredModel(NamedTuple):
    """`seen` is the packed keys of the items that it was trained on."""

    uid: str
    name: str
    manifest: str
    config: str
    seen: bytes
    graphs: dict[str, bytes]


class StoredModels:
    """Reads and writes models."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def manifests(self) -> list[str]:
        """Return the manifests, oldest first."""
        return self._backend.column("SELECT manifest FROM models ORDER BY key")

    def uid(self, name: str) -> str | None:
        """Return what identifies the model of that name, if there is one."""
        uid: str | None = self._backend.value("SELECT uid FROM models WHERE name = ?", name)
        return uid

    def load(self, name: str) -> StoredModel | None:
        """Read a model."""
        with self._backend.transaction(write=False):
            rows = self._backend.rows("SELECT uid, name, manifest, config, seen FROM models WHERE name = ?", name)
            if not rows:
                return None
            uid, _, manifest, config, seen = rows[0]
            graphs = dict(self._backend.rows("SELECT role, onnx FROM graphs WHERE model = ?", uid))
        return StoredModel(uid, name, manifest, config, seen, graphs)

    def save(self, model: StoredModel) -> None:
        """Store a model."""
        self._backend.insert("models", StoredModel._fields[:-1], [model[:-1]])
        self._backend.execute_many(
            "INSERT INTO graphs VALUES (?, ?, ?)", ((model.uid, *graph) for graph in model.graphs.items())
        )

    def delete(self, name: str) -> None:
        """Delete a model, and take it out of the history."""
        self._backend.execute("DELETE FROM graphs WHERE model = ?", self.uid(name))
        self._backend.execute("DELETE FROM models WHERE name = ?", name)
        self._backend.execute("DELETE FROM model_history WHERE name = ?", name)

    def history(self) -> list[str]:
        """Return the names of the models that were made active, the present one last."""
        return self._backend.column("SELECT name FROM model_history ORDER BY key")

    def set_history(self, names: list[str]) -> None:
        """Replace the history."""
        self._backend.execute("DELETE FROM model_history")
        self._backend.insert("model_history", ("name",), [(name,) for name in names])
