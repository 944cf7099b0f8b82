"""Which encoder a collection uses, loaded only when something needs encoding."""

import functools
import threading
from dataclasses import replace
from pathlib import Path

from crosslens import encoders
from crosslens.encoders.base import SIDES, Encoder, Side
from crosslens.errors import EncoderError
from crosslens.progress import Progress
from crosslens.records import PAIR, UNTUNED, EncoderSpec, Tuning


def choose_spec(stored: EncoderSpec | None, text: str | None, preset: str | None) -> EncoderSpec:
    """Reconcile what the user asks for with what the collection has. An unknown revision is empty."""
    name, revision = encoders.name_encoder(text)
    if not stored:
        return EncoderSpec(name, revision or "", preset or "default")
    revisions = zip((revision or "").split(PAIR), stored.revision.split(PAIR), strict=False)
    same_model = not text or (name == stored.name and all(asked in ("", has) for asked, has in revisions))
    if not same_model or preset not in (None, stored.preset):
        raise EncoderError(
            f"This collection was made with {stored.name} (preset {stored.preset}), and two encoders' "
            "vectors cannot be mixed. Leave out --encoder and --preset, or start another collection with -c."
        )
    return stored


def weights_file(collection: Path, name: str) -> Path:
    """Return where a collection keeps fine-tuned weights."""
    return collection / "weights" / name / "weights.safetensors"


class EncoderSlot:
    """Holds the encoder that a collection last asked for, and its tuned forms."""

    def __init__(self, collection: Path, progress: Progress) -> None:
        self._collection, self._progress = collection, progress
        self._encoder: Encoder | None = None
        self._tuned = functools.lru_cache(maxsize=2)(self._tune)
        self._lock = threading.Lock()

    def load(self, spec: EncoderSpec, tuning: Tuning = UNTUNED) -> Encoder:
        """Return the encoder for a spec."""
        with self._lock:
            held = self._encoder
            if not held or held.spec != replace(spec, revision=spec.revision if _known(spec) else held.spec.revision):
                home = self._collection / "encoders"
                held = encoders.load_encoder(spec.name, spec.revision or None, spec.preset, self._progress, home)
                self._encoder = held
            return self._tuned(held, tuning) if any(tuning) else held

    def _tune(self, encoder: Encoder, tuning: Tuning) -> Encoder:
        if lost := [path for path in self.files(tuning).values() if not path.exists()]:
            raise EncoderError(
                f"{lost[0]} is missing. Restore it from a backup, or run `crosslens models use zero-shot`."
            )
        return encoder.tuned(self.files(tuning))

    def files(self, tuning: Tuning) -> dict[Side, Path]:
        """Return the weights of the tuned sides."""
        return {side: weights_file(self._collection, name) for side, name in zip(SIDES, tuning, strict=True) if name}


def _known(spec: EncoderSpec) -> bool:
    return all(spec.revision.split(PAIR))
