"""Pretrained encoders behind one interface."""

import os
from pathlib import Path

from crosslens.encoders import hub
from crosslens.encoders.base import Encoder
from crosslens.errors import EncoderError
from crosslens.progress import Progress, silent
from crosslens.records import PAIR, EncoderSpec

PRESETS = ("default", "fast")


def _halves(text: str) -> list[str]:
    """Split IMAGE+TEXT. A path may have a plus sign of its own."""
    places = [place for place, character in enumerate(text) if character == PAIR]
    if not places or os.path.exists(text):
        return [text]
    place = next((place for place in places if os.path.exists(text[:place])), places[0])
    return [text[:place], text[place + 1 :]]


def name_encoder(text: str | None) -> tuple[str, str | None]:
    """Read PATH, NAME, NAME@REVISION or a pair of those as a name and, if it is known already, a revision."""
    names, revisions = zip(*map(hub.name_model, _halves(text or hub.DEFAULT_ENCODER)), strict=True)
    return PAIR.join(names), PAIR.join(revisions) if any(revisions) else None


def load_encoder(
    name: str, revision: str | None, preset: str, progress: Progress = silent, home: Path | None = None
) -> Encoder:
    """Open an encoder, downloading it only if need be. Any but SigLIP is exported once, into the folder `home`."""
    from crosslens.encoders.exported import ExportedEncoder, is_exported

    if preset not in PRESETS:
        raise EncoderError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    names = _halves(name)
    wanted = revision.split(PAIR) if revision else [""] * len(names)
    if len(wanted) == 1 and not is_exported(home, name, wanted[0]):
        from crosslens.encoders.siglip.checkpoint import Checkpoint, is_siglip
        from crosslens.encoders.siglip.encoder import SiglipEncoder

        if is_siglip(folder := hub.folder_of(name, wanted[0])):
            checkpoint = Checkpoint(folder)
            found = hub.unchanged(name, wanted[0], checkpoint.fingerprint()) if os.path.isabs(name) else folder.name
            return SiglipEncoder(checkpoint, EncoderSpec(name, found, preset), progress)
    if preset != "default":
        raise EncoderError(f"Only SigLIP models have the preset {preset}. Leave out --preset.")
    return ExportedEncoder.open(list(zip(names, wanted, strict=True)), home, progress)
