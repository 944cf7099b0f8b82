"""Gives a collection a tuned encoder: its weights as files, and its vectors beside the untuned ones."""

import hashlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import save

from crosslens.encoders.choice import weights_file
from crosslens.errors import ModelError
from crosslens.evaluation.from_collection import clicked_pairs
from crosslens.files import write_durably
from crosslens.models.saved import Model
from crosslens.records import UNTUNED, Integers, Tuning
from crosslens.search.searchers import Searchers
from crosslens.training.context import TrainingContext
from crosslens.training.finetune.tuner import Tuner, has_text_cnn, teacher
from crosslens.training.settings import Finetuning


@dataclass(frozen=True)
class Tuned:
    """An encoder's tuning, the items that it was trained on, and what a model's settings say of it."""

    tuning: Tuning = UNTUNED
    seen: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    notes: dict[str, Any] = field(default_factory=dict)


def encoder_for(course: TrainingContext, active: Model, plan: Finetuning, settings: dict[str, Any]) -> Tuned:
    """Tune the collection's encoder if that is asked for or needed, and otherwise take the active model's."""
    if plan.finetune or has_text_cnn(course.data, course.searchers.encoder):
        return _tuned(course, plan, settings)
    return Tuned(active.manifest.tuning, active.seen) if any(active.manifest.tuning) else Tuned()


def workspace(searchers: Searchers) -> Path:
    """Return the folder of the activations and checkpoints that let a stopped run resume."""
    return searchers.snapshot().database.folder / "cache" / "tuning"


def _tuned(course: TrainingContext, plan: Finetuning, settings: dict[str, Any]) -> Tuned:
    searchers, source = course.searchers, course.source
    snapshot = searchers.snapshot()
    database = snapshot.database
    if plan.finetune and database.value("SELECT 1 FROM items WHERE present AND file_hash IS NULL"):
        raise ModelError("Ready vectors cannot be encoded again by a tuned encoder. Leave out --finetune.")
    if source == "clicks":
        data, source = clicked_pairs(course.log.part("train"), snapshot, searchers.encoder), "captions"
    else:
        data = course.data.part("train", "val")
        data = data.with_labels() if source == "labels" else data.with_captions()
    tuner = Tuner(searchers.encoder(), data, plan, workspace(searchers), course.progress)
    tuner.tune(course.method, settings, source, course.seed)
    tuning = Tuning(**{side: _saved(database.folder, save(weights)) for side, weights in tuner.weights().items()})
    if unread := searchers.reencoder(tuning).catch_up(retry=True):
        raise ModelError(
            f"{unread:,} images cannot be read, and a tuned model would lose them. "
            "Mount them or run `crosslens index`, then train again; it resumes."
        )
    return Tuned(
        tuning, data.keys[data.splits == "train"], asdict(plan) | {"tuned_under": teacher(course.method, source)}
    )


def _saved(collection: Path, content: bytes) -> str:
    name = hashlib.sha256(content).hexdigest()[:16]
    write_durably(weights_file(collection, name), content)
    return name
