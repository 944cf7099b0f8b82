"""Finds a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import os
from collections.abc import Sequence
from pathlib import Path

from crosslens.errors import EncoderError

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"


def fetch(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Download the files that match, unless they are cached, and return their folder, named by its commit."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise EncoderError(
            f"Could not download {name} ({cause}). Check the name, the network and the free disk space, "
            "or pass --encoder with a folder that holds the model."
        ) from error
