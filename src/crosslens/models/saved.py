"""Models in a collection's database, where saving one and switching to it are single transactions."""

import json
import re
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from crosslens.encoders.choice import weights_file
from crosslens.errors import ModelError
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.models.pipeline import ZERO_SHOT, Pipeline, PipelineConfig
from crosslens.records import UNTUNED, Integers, Tuning
from crosslens.store.database import Database
from crosslens.store.migrations.model_config import config_from_format_1
from crosslens.store.vectors import Vectors, stored_encoder

PREVIOUS = "previous"
_NAME = re.compile(r"\w[\w.-]{0,63}")


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """What is known about a model. `uid` differs between two models that had the same name."""

    name: str
    uid: str = ""
    method: str = ZERO_SHOT
    learned_from: str | None = None
    encoder: str | None = None
    tuning: Tuning = UNTUNED
    created: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def loads(cls, text: str) -> "Manifest":
        """Read a stored manifest."""
        stored = json.loads(text)
        return cls(**stored | {"tuning": Tuning(*stored.get("tuning", ()))})


@dataclass(frozen=True)
class Model:
    """A pipeline with its manifest. `seen` holds the keys of the items that it was trained on."""

    manifest: Manifest
    pipeline: Pipeline = field(default_factory=Pipeline)
    seen: Integers = field(default_factory=lambda: np.empty(0, np.int64))


class Models:
    """The saved models, and which one is active. `prepare` readies a model, so that searches need not wait."""

    def __init__(self, database: Database, prepare: Callable[[str], object]) -> None:
        self._database, self._prepare = database, prepare

    @property
    def active(self) -> str:
        """The name of the model that searches use."""
        return str(self._history()[-1])

    def _history(self) -> list[str]:
        return list(self._database.setting("model history") or [ZERO_SHOT])

    def manifests(self) -> list[Manifest]:
        """List the models, oldest first."""
        rows = self._database.execute("SELECT manifest FROM models ORDER BY rowid")
        return [Manifest(name=ZERO_SHOT), *(Manifest.loads(text) for (text,) in rows)]

    def manifest(self, name: str) -> Manifest:
        """Return what is known about one model."""
        stored = self._database.value("SELECT manifest FROM models WHERE uid = ?", self.uid(name))
        return Manifest.loads(stored) if stored else Manifest(name=ZERO_SHOT)

    def uid(self, name: str) -> str:
        """Return what identifies a model, raising if there is none of that name."""
        uid = (
            ""
            if name == ZERO_SHOT
            else _NAME.fullmatch(name) and self._database.value("SELECT uid FROM models WHERE name = ?", name)
        )
        if uid is None:
            names = ", ".join(manifest.name for manifest in self.manifests())
            raise ModelError(f"There is no model {name!r}. Choose from {names}.")
        return str(uid)

    def load(self, name: str) -> Model:
        """Read a model."""
        if not (uid := self.uid(name)):
            return Model(Manifest(name=ZERO_SHOT))
        manifest, wiring, seen = self._database.execute(
            "SELECT manifest, wiring, seen FROM models WHERE uid = ?", uid
        ).fetchone()
        graphs = {
            role: OnnxGraph(content)
            for role, content in self._database.execute("SELECT role, onnx FROM graphs WHERE model = ?", uid)
        }
        config = json.loads(wiring)
        if "item_inputs" not in config:
            config = config_from_format_1(config)
        pipeline = Pipeline(graphs, PipelineConfig.from_json(config))
        return Model(Manifest.loads(manifest), pipeline, np.frombuffer(seen, "<i8"))

    def free_name(self, wanted: str | None, method: str) -> str:
        """Check a user's name for a new model, or make one up."""
        taken = {PREVIOUS, *(manifest.name for manifest in self.manifests())}
        if wanted is None:
            return next(name for number in range(1, len(taken) + 1) if (name := f"{method}-{number}") not in taken)
        if not _NAME.fullmatch(wanted):
            raise ModelError(f"{wanted!r} cannot name a model. Use up to 64 letters, digits, dots and hyphens.")
        if wanted in taken:
            raise ModelError(f"The name {wanted} is taken. Choose another, or run `crosslens models remove {wanted}`.")
        return wanted

    def save(self, model: Model) -> None:
        """Store a model whose graphs are ONNX."""
        manifest, pipeline = model.manifest, model.pipeline
        with self._database.transaction():
            name = self.free_name(manifest.name, manifest.method)
            row = (
                json.dumps(asdict(manifest)),
                json.dumps(asdict(pipeline.config)),
                model.seen.astype("<i8").tobytes(),
            )
            self._database.execute("INSERT INTO models VALUES (?, ?, ?, ?, ?)", manifest.uid, name, *row)
            for role, graph in pipeline.graphs.items():
                assert isinstance(graph, OnnxGraph)
                self._database.execute("INSERT INTO graphs VALUES (?, ?, ?)", manifest.uid, role, graph.content)

    def resolve(self, name: str) -> str:
        """Turn `previous` into the name of the model that was active before this one."""
        return ([ZERO_SHOT, *self._history()])[-2] if name == PREVIOUS else name

    def use(self, name: str) -> None:
        """Make a model active. `previous` steps back, as often as there were switches."""
        self._prepare(self.resolve(name))
        with self._database.transaction():
            history = self._history()
            if name == PREVIOUS:
                history.pop()
            elif name != history[-1]:
                self.uid(name)
                history.append(name)
            self._database.set_setting("model history", history)

    def remove(self, name: str) -> None:
        """Delete a model and its caches. If it was active, the one before it takes over."""
        model = self.load(name)
        for graph in model.pipeline.graphs.values():
            assert isinstance(graph, OnnxGraph)
            for folder in self._database.folder.glob(f"cache/*/*/{graph.cache_name}"):
                shutil.rmtree(folder, ignore_errors=True)
        with self._database.transaction():
            if not self.uid(name):
                raise ModelError("zero-shot is the untrained search, and cannot be removed.")
            self._database.execute("DELETE FROM models WHERE name = ?", name)
            self._database.set_setting("model history", [other for other in self._history() if other != name])
        self._drop_if_unused(model.manifest.tuning)

    def _drop_if_unused(self, tuning: Tuning) -> None:
        """Delete a tuned encoder's weights, vectors and caches."""
        database, spec = self._database, stored_encoder(self._database)
        if not any(tuning) or any(tuning == other.tuning for other in self.manifests()):
            return
        if spec:
            vectors = Vectors(database, spec, tuning)
            with database.transaction():
                vectors.drop_tuned()
            shutil.rmtree(database.folder / "cache" / vectors.tag, ignore_errors=True)
        for name in filter(None, tuning):
            shutil.rmtree(weights_file(database.folder, name).parent, ignore_errors=True)
