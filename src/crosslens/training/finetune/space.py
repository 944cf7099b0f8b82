"""Gives a collection a tuned encoder: its weights as files, and its vectors beside the untuned ones."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save

from crosslens.encoders.choice import WEIGHTS, weights_folder
from crosslens.engine import Engine
from crosslens.errors import ModelError
from crosslens.evaluation.from_collection import clicked_pairs
from crosslens.records import UNTUNED, Integers, Tuning
from crosslens.store import Store
from crosslens.training.context import TrainingContext
from crosslens.training.finetune.tuner import Tuner, has_text_cnn, tuning_method
from crosslens.training.settings import Finetuning


@dataclass(frozen=True)
class Tuned:
    """An encoder's tuning, the items that it was trained on, and what a model's settings say of it."""

    tuning: Tuning = UNTUNED
    seen: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    notes: dict[str, Any] = field(default_factory=dict)


def encoder_for(context: TrainingContext, finetuning: Finetuning, settings: dict[str, Any]) -> Tuned:
    """Tune the collection's encoder if that is asked for or needed, and otherwise take the active model's."""
    active = context.active
    if finetuning.finetune or has_text_cnn(context.data, context.searchers.encoder):
        return _tuned(context, finetuning, settings)
    return Tuned(active.manifest.tuning, active.seen) if any(active.manifest.tuning) else Tuned()


def workspace(engine: Engine) -> Path:
    """Return the folder of the activations and checkpoints that let a stopped run resume."""
    return engine.store.cache / "tuning"


def _tuned(context: TrainingContext, finetuning: Finetuning, settings: dict[str, Any]) -> Tuned:
    searchers = context.searchers
    source = context.sources[0]
    snapshot = searchers.snapshot()
    engine = context.engine
    if finetuning.finetune and engine.store.items.has_ready_vectors():
        raise ModelError("Ready vectors cannot be encoded again by a tuned encoder. Leave out --finetune.")
    if source == "clicks":
        data = clicked_pairs(context.log.part("train"), snapshot, searchers.encoder)
        source = "captions"
    else:
        data = context.fitting_data()
        data = data.with_labels() if source == "labels" else data.with_captions()
    tuner = Tuner(searchers.encoder(), data, finetuning, workspace(engine), engine.progress)
    tuner.tune(context.method, settings, source, context.seed)
    tuning = Tuning(**{side: _saved(engine.store, save(weights)) for side, weights in tuner.weights().items()})
    if unread := engine.encode_for(tuning):
        raise ModelError(
            f"{unread:,} images cannot be read, and a tuned model would lose them. "
            "Mount them or run `crosslens index`, then train again; it resumes."
        )
    notes = asdict(finetuning) | {"tuned_under": tuning_method(context.method, source)}
    return Tuned(tuning, data.keys[data.splits == "train"], notes)


def _saved(store: Store, content: bytes) -> str:
    name = hashlib.sha256(content).hexdigest()[:16]
    store.files.write({f"{weights_folder(name)}/{WEIGHTS}": content})
    return name
