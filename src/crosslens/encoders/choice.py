"""Which encoder a collection uses, loaded only when something needs encoding."""

import threading
from dataclasses import replace

from crosslens import encoders
from crosslens.encoders.base import Encoder
from crosslens.errors import EncoderError
from crosslens.progress import Progress
from crosslens.records import EncoderSpec


def choose_spec(stored: EncoderSpec | None, text: str | None, preset: str | None) -> EncoderSpec:
    """Reconcile what the user asks for with what the collection has. An unknown revision is empty."""
    name, revision = encoders.name_encoder(text)
    if not stored:
        return EncoderSpec(name, revision or "", preset or "default")
    same_model = not text or (name == stored.name and revision in (None, stored.revision))
    if not same_model or preset not in (None, stored.preset):
        raise EncoderError(
            f"This collection was made with {stored.name} (preset {stored.preset}), and two encoders' "
            "vectors cannot be mixed. Leave out --encoder and --preset, or start another collection with -c."
        )
    return stored


class EncoderSlot:
    """Holds the encoder that was last asked for."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._encoder: Encoder | None = None
        self._lock = threading.Lock()

    def load(self, spec: EncoderSpec) -> Encoder:
        """Return the encoder for a spec."""
        with self._lock:
            held = self._encoder
            if not held or held.spec != replace(spec, revision=spec.revision or held.spec.revision):
                held = self._encoder = encoders.load_encoder(
                    spec.name, spec.revision or None, spec.preset, self._progress
                )
            return held
