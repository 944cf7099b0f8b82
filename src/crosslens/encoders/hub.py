"""Finds a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from crosslens.errors import EncoderError
from crosslens.files import cache_folder, replacing
from crosslens.records import BAG_OF_WORDS

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"
DEFAULT_REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
TORCHVISION = "torchvision/"
_LONGEST_WAIT = 86_400  # seconds
_FILES = (
    "config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "*.model",
    "model*.safetensors",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
    "2_Dense/config.json",
)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_SAMPLES = 256
_SAMPLE_BYTES = 4096


def name_model(text: str) -> tuple[str, str]:
    """Read PATH, NAME or NAME@REVISION as a name and a revision, which is empty while it is unknown."""
    path = os.path.expanduser(text)
    if os.path.exists(path):
        return os.path.realpath(path), ""
    if not text or os.path.isabs(path) or path.startswith(".") or text.endswith((".bin", ".vec", ".txt", ".gz")):
        raise EncoderError(f"There is no model at {text!r}. Check the path given to --encoder.")
    name, _, revision = text.partition("@")
    if name == DEFAULT_ENCODER and not revision:
        revision = DEFAULT_REVISION
    if revision and not _COMMIT.fullmatch(revision):  # a branch or a tag, which a collection knows by its commit
        with suppress(EncoderError):  # loading reports it, unless ready vectors do without the model
            revision = fetch(name, revision, ["config.json"]).name
    return name, revision


def revision_of(name: str, wanted: str) -> str:
    """Identify a model's weights: by the hub's commit, or by samples of its files."""
    if name == BAG_OF_WORDS or name.startswith(TORCHVISION):
        return "1"
    if not os.path.isabs(name):
        return folder_of(name, wanted).name
    root = Path(name)
    weight_files = sorted([*root.glob("*.safetensors"), *root.glob("*.bin")]) if root.is_dir() else [root]
    digest = hashlib.sha256()
    for path in weight_files:
        with path.open("rb") as file:
            for sample in range(_SAMPLES):
                file.seek(path.stat().st_size * sample // _SAMPLES)
                digest.update(file.read(_SAMPLE_BYTES))
    return checked_revision(name, wanted, digest.hexdigest()[:16])


def checked_revision(name: str, wanted: str, found: str) -> str:
    """Return a local model's revision, if it is the one that a collection was made with."""
    if wanted not in ("", found):
        raise EncoderError(f"The weights in {name} have changed. Restore them, or index into a new collection.")
    return found


def folder_of(name: str, revision: str) -> Path:
    """Return a model's folder. Asking the hub's client each time would double the time of a one-off search."""
    if os.path.isabs(name):
        return Path(name)
    with suppress(OSError, ValueError, IndexError):
        files = json.loads(_file_list(name, revision).read_bytes())
        if all(map(os.path.exists, files)):
            return Path(files[0]).parent
    return downloaded(name, revision)


def downloaded(name: str, revision: str, more_files: Sequence[str] = ()) -> Path:
    """Return a hub model's folder, having fetched whatever it lacks."""
    patterns = [*_FILES, *more_files]
    folder = fetch(name, revision or None, patterns)
    with replacing(_file_list(name, folder.name)) as draft:
        draft.write_text(json.dumps([str(path) for pattern in patterns for path in folder.glob(pattern)]))
    return folder


def _file_list(name: str, commit: str) -> Path:
    return cache_folder() / f"{hashlib.sha256(ascii((name, commit)).encode()).hexdigest()[:16]}.json"


def fetch(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """Download the files that match, unless they are cached, and return their folder, named by its commit."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import GatedRepoError

    # Mirrors are often given a timeout of decades, which overflows in the HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except GatedRepoError as error:
        raise EncoderError(
            f"{name} is gated. Accept its terms at huggingface.co/{name}, then log in with `hf auth login`."
        ) from error
    except Exception as error:  # the hub's client lets through the errors of whichever HTTP library it uses
        cause = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise EncoderError(
            f"Could not download {name} ({cause}). Check the name, the network and the free disk space; "
            "log in with `hf auth login` if it is private; or pass --encoder with a folder that holds the model."
        ) from error
