"""Models in a collection's store, where saving one and switching to it are single transactions."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from crosslens.errors import ModelError
from crosslens.models.onnx_graph import OnnxGraph
from crosslens.models.pipeline import ZERO_SHOT, Pipeline, PipelineConfig
from crosslens.records import UNTUNED, EncoderSpec, Integers, Tuning
from crosslens.store import Store
from crosslens.store.models import StoredModel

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
    def loads(cls, text: str) -> Manifest:
        """Read a stored manifest."""
        stored = json.loads(text)
        return cls(**stored | {"tuning": Tuning(*stored.get("tuning", ()))})

    def fits(self, spec: EncoderSpec) -> bool:
        """Say whether the model works on an encoder's vectors."""
        return self.encoder in (None, str(spec))

    def check_fits(self, spec: EncoderSpec) -> None:
        """Refuse an encoder that the model was not trained on."""
        if not self.fits(spec):
            raise ModelError(
                f"{self.name} was trained on the vectors of {self.encoder}, not of {spec}. "
                "Train again, or run `crosslens models use zero-shot`."
            )


@dataclass(frozen=True)
class Model:
    """A pipeline with its manifest. `seen` holds the keys of the items that it was trained on."""

    manifest: Manifest
    pipeline: Pipeline = field(default_factory=Pipeline)
    seen: Integers = field(default_factory=lambda: np.empty(0, np.int64))


class ModelRegistry:
    """The saved models, and which one is active."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @property
    def active(self) -> str:
        """The name of the model that searches use."""
        return self._history()[-1]

    def _history(self) -> list[str]:
        return self._store.models.history() or [ZERO_SHOT]

    def manifests(self) -> list[Manifest]:
        """List the models, oldest first."""
        return [Manifest(name=ZERO_SHOT), *map(Manifest.loads, self._store.models.manifests())]

    def manifest(self, name: str) -> Manifest:
        """Return what is known about one model."""
        for manifest in self.manifests():
            if manifest.name == name:
                return manifest
        raise self._unknown(name)

    def uid(self, name: str) -> str:
        """Return what identifies a model, raising if there is none of that name."""
        if name == ZERO_SHOT:
            return ""
        uid = self._store.models.uid(name) if _NAME.fullmatch(name) else None
        if uid is None:
            raise self._unknown(name)
        return uid

    def _unknown(self, name: str) -> ModelError:
        names = ", ".join(manifest.name for manifest in self.manifests())
        return ModelError(f"There is no model {name!r}. Choose from {names}.")

    def load(self, name: str) -> Model:
        """Read a model."""
        if not self.uid(name):
            return Model(Manifest(name=ZERO_SHOT))
        if not (stored := self._store.models.load(name)):
            raise self._unknown(name)
        graphs = {role: OnnxGraph(content) for role, content in stored.graphs.items()}
        pipeline = Pipeline(graphs, PipelineConfig.from_json(json.loads(stored.config)))
        return Model(Manifest.loads(stored.manifest), pipeline, np.frombuffer(stored.seen, "<i8"))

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
        graphs = {}
        for role, graph in pipeline.graphs.items():
            assert isinstance(graph, OnnxGraph)
            graphs[role] = graph.content
        about, config = json.dumps(asdict(manifest)), json.dumps(pipeline.config.to_json())
        with self._store.transaction():
            name = self.free_name(manifest.name, manifest.method)
            self._store.models.save(
                StoredModel(manifest.uid, name, about, config, model.seen.astype("<i8").tobytes(), graphs)
            )

    def resolve(self, name: str) -> str:
        """Turn `previous` into the name of the model that was active before this one."""
        if name != PREVIOUS:
            return name
        if not (previous := self.previous):
            raise ModelError("There is no earlier model to go back to.")
        return previous

    @property
    def previous(self) -> str | None:
        """The name of the model that was active before this one, if another was."""
        history = self._history()
        if set(history) == {ZERO_SHOT}:
            return None
        return [ZERO_SHOT, *history][-2]

    def activate(self, name: str) -> None:
        """Make a model active. `previous` steps back, as often as there were switches."""
        with self._store.transaction():
            history = self._history()
            if name == PREVIOUS:
                history.pop()
            elif name != history[-1]:
                history.append(name)
            manifest, space = self.manifest(history[-1] if history else ZERO_SHOT), self._store.spaces.active()
            if space:
                manifest.check_fits(space.spec)
            self._store.models.set_history(history)

    def delete(self, name: str) -> None:
        """Delete a model. If it was active, the one before it takes over."""
        if not self.uid(name):
            raise ModelError("zero-shot is the untrained search, and cannot be removed.")
        self._store.models.delete(name)
