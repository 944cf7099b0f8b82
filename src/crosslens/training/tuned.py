"""Gives a collection a tuned encoder: its weights as files, and its vectors beside the untuned ones."""

import hashlib
import os
from pathlib import Path
from typing import Any

from safetensors.torch import save

from crosslens.encoders.choice import weights_file
from crosslens.errors import ModelError
from crosslens.files import replacing
from crosslens.models.pipeline import ZERO_SHOT
from crosslens.progress import Progress
from crosslens.protocols.clicks import read_log
from crosslens.protocols.from_collection import clicked_pairs, dataset_of
from crosslens.records import Integers, Tuning
from crosslens.search.searchers import Searchers
from crosslens.training.finetuning import Tuner
from crosslens.training.settings import Finetuning


def tune_collection(
    searchers: Searchers,
    plan: Finetuning,
    method: str,
    settings: dict[str, Any],
    source: str,
    seed: int,
    progress: Progress,
) -> tuple[Tuning, Integers, list[Path]]:
    """Return the tuning, the items that it trained on, and the files that let a stopped run resume."""
    snapshot = searchers.get(ZERO_SHOT).snapshot
    database = snapshot.database
    if plan.finetune and database.value("SELECT 1 FROM items WHERE present AND file_hash IS NULL"):
        raise ModelError("Ready vectors cannot be encoded again by a tuned encoder. Leave out --finetune.")
    if source == "clicks":
        data, source = clicked_pairs(read_log(snapshot).part("train"), snapshot, searchers.encoder), "captions"
    else:
        data = dataset_of(snapshot, searchers.encoder, seed=seed).part("train", "val")
        data = data.with_labels() if source == "labels" else data.with_captions()
    tuner = Tuner(searchers.encoder(), data, plan, database.folder / "cache" / "tuning", progress)
    tuner.tune(method, settings, source, seed)
    tuning = Tuning(**{side: _saved(database.folder, save(weights)) for side, weights in tuner.weights().items()})
    if unread := searchers.reencoder(tuning).catch_up(retry=True):
        raise ModelError(
            f"{unread:,} images cannot be read, and a tuned model would lose them. "
            "Mount them or run `crosslens index`, then train again; it resumes."
        )
    return tuning, data.keys[data.splits == "train"], tuner.files


def _saved(collection: Path, content: bytes) -> str:
    name = hashlib.sha256(content).hexdigest()[:16]
    with replacing(weights_file(collection, name)) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    return name
