"""Pretrained encoders behind one interface."""

import os
from pathlib import Path

from crosslens.encoders import hub
from crosslens.encoders.base import Encoder
from crosslens.encoders.custom import custom_name, load_custom
from crosslens.errors import EncoderError
from crosslens.progress import Progress, silent
from crosslens.records import PAIR, EncoderSpec

PRESETS = ("default", "fast")


def _split_pair(text: str) -> list[str]:
    """Split IMAGE+TEXT. A path may have a plus sign of its own."""
    separators = [position for position, character in enumerate(text) if character == PAIR]
    if not separators or os.path.exists(text):
        return [text]
    after_a_path = (position for position in separators if os.path.exists(text[:position]))
    split_at = next(after_a_path, separators[0])
    return [text[:split_at], text[split_at + 1 :]]


def name_encoder(text: str | None) -> tuple[str, str | None]:
    """Read PATH, NAME, NAME@REVISION or a pair of those as a name and, if it is known already, a revision."""
    if text and (name := custom_name(text)):
        return name, None
    models = [hub.name_model(part) for part in _split_pair(text or hub.DEFAULT_ENCODER)]
    names, revisions = zip(*models, strict=True)
    revision = PAIR.join(revisions) if any(revisions) else None
    return PAIR.join(names), revision


def load_encoder(
    name: str, revision: str | None, preset: str, progress: Progress = silent, home: Path | None = None
) -> Encoder:
    """Open an encoder, downloading it only if need be.

    `name` and `revision` are as `name_encoder` returns them, and `preset` is one of `PRESETS`.
    Any model but SigLIP is exported once, into the folder `home`. `progress` reports such one-time work.
    """
    from crosslens.encoders.exported import ExportedEncoder
    from crosslens.encoders.exported_tower import is_exported

    if preset not in PRESETS:
        raise EncoderError(f"There is no preset {preset!r}. Choose {' or '.join(PRESETS)}.")
    if custom := load_custom(name, revision, preset):
        return custom
    names = _split_pair(name)
    revisions = revision.split(PAIR) if revision else [""] * len(names)
    if len(revisions) == 1 and not is_exported(home, name, revisions[0]):
        from crosslens.encoders.siglip.checkpoint import FAST_TOKENIZER, Checkpoint, is_siglip, missing_files
        from crosslens.encoders.siglip.encoder import SiglipEncoder

        folder = hub.folder_of(name, revisions[0])
        is_local = os.path.isabs(name)
        if not is_local and is_siglip(folder) and missing_files(folder):  # a stopped download, or no SentencePiece file
            folder = hub.downloaded(name, folder.name, [FAST_TOKENIZER])
        if is_siglip(folder):
            checkpoint = Checkpoint(folder)
            found = hub.checked_revision(name, revisions[0], checkpoint.fingerprint()) if is_local else folder.name
            return SiglipEncoder(checkpoint, EncoderSpec(name, found, preset), progress)
    if preset != "default":
        raise EncoderError(f"Only SigLIP models have the preset {preset}. Leave out --preset.")
    return ExportedEncoder.open(list(zip(names, revisions, strict=True)), home, progress)
