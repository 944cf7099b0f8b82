"""Which encoder a collection uses, loaded only when something needs encoding."""

import functools
import threading
from collections import deque
from collections.abc import Callable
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
            "vectors cannot be mixed. Leave out --encoder and --preset, "
            "or move the collection with `crosslens reencode`."
        )
    return stored


WEIGHTS = "weights.safetensors"


def weights_folder(name: str) -> str:
    """Return where fine-tuned weights are, among a collection's kept files."""
    return f"weights/{name}"


def weights_file(collection: Path, name: str) -> Path:
    """Return where they are in its folder."""
    return collection / weights_folder(name) / WEIGHTS


class EncoderSlot:
    """Holds the encoders that a collection last asked for, and their tuned forms."""

    def __init__(self, on_disk: Callable[[str], Path], progress: Progress) -> None:
        """`on_disk` gives this machine's copy of one of the folders that the collection keeps."""
        self._on_disk, self._progress = on_disk, progress
        self._encoders: deque[Encoder] = deque(maxlen=2)  # `reencode` uses one while searches use the other
        self._tuned = functools.lru_cache(maxsize=2)(self._tune)
        self._lock = threading.Lock()

    def load(self, spec: EncoderSpec, tuning: Tuning = UNTUNED) -> Encoder:
        """Return the encoder for a spec."""
        with self._lock:
            held = next((encoder for encoder in self._encoders if _is_of(encoder, spec)), None)
            if not held:
                home = self._on_disk("encoders")
                held = encoders.load_encoder(spec.name, spec.revision or None, spec.preset, self._progress, home)
                self._encoders.append(held)
            return self._tuned(held, tuning) if any(tuning) else held

    def _tune(self, encoder: Encoder, tuning: Tuning) -> Encoder:
        files = self.files(tuning)
        if lost := [path for path in files.values() if not path.exists()]:
            raise EncoderError(
                f"{lost[0]} is missing. Restore it from a backup, or run `crosslens models use zero-shot`."
            )
        return encoder.tuned(files)

    def files(self, tuning: Tuning) -> dict[Side, Path]:
        """Return the weights of the tuned sides."""
        named = zip(SIDES, tuning, strict=True)
        return {side: self._on_disk(weights_folder(name)) / WEIGHTS for side, name in named if name}


def _is_of(encoder: Encoder, spec: EncoderSpec) -> bool:
    """A spec whose revision is not yet known is met by any."""
    is_known = all(spec.revision.split(PAIR))
    return encoder.spec == (spec if is_known else replace(spec, revision=encoder.spec.revision))
