"""Pretrained encoders behind one interface."""

import hashlib
import os
from pathlib import Path

from crosslens.encoders import hub
from crosslens.encoders.base import Encoder
from crosslens.errors import EncoderError
from crosslens.files import cache_folder, replacing
from crosslens.progress import Progress, silent
from crosslens.records import EncoderSpec

PRESETS = ("default", "fast")
_FILES = ("config.json", "preprocessor_config.json", "tokenizer_config.json", "*.model", "model*.safetensors")


def name_encoder(text: str | None) -> tuple[str, str | None]:
    """Read FOLDER, NAME or NAME@REVISION as a name and, if it is known already, a revision."""
    if text and os.path.isdir(text):
        return os.path.realpath(text), None
    name, _, revision = (text or hub.DEFAULT_ENCODER).partition("@")
    return name, revision or (hub.DEFAULT_REVISION if name == hub.DEFAULT_ENCODER else None)


def load_encoder(name: str, revision: str | None, preset: str, progress: Progress = silent) -> Encoder:
    """Open an encoder, downloading it only if this machine has never used that revision."""
    from crosslens.encoders.siglip.checkpoint import Checkpoint
    from crosslens.encoders.siglip.encoder import SiglipEncoder

    if preset not in PRESETS:
        raise EncoderError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    if not os.path.isabs(name):
        folder = _downloaded(name, revision)
        return SiglipEncoder(Checkpoint(folder), EncoderSpec(name, folder.name, preset), progress)
    checkpoint = Checkpoint(Path(name))
    found = checkpoint.fingerprint()
    if revision not in (None, found):
        raise EncoderError(f"The weights in {name} have changed. Restore them, or index into a new collection.")
    return SiglipEncoder(checkpoint, EncoderSpec(name, found, preset), progress)


def _downloaded(name: str, revision: str | None) -> Path:
    """Return a hub model's folder. Asking the hub's client would double the time of a one-off search."""

    def bookmark(commit: str | None) -> Path:
        return cache_folder() / f"{hashlib.sha256(f'{name}@{commit}'.encode()).hexdigest()[:16]}.location"

    if bookmark(revision).exists():
        folder = Path(os.fsdecode(bookmark(revision).read_bytes()))
        if all(any(path.exists() for path in folder.glob(pattern)) for pattern in _FILES):
            return folder
    folder = hub.fetch(name, revision, _FILES)
    with replacing(bookmark(folder.name)) as draft:
        draft.write_bytes(os.fsencode(folder))
    return folder
