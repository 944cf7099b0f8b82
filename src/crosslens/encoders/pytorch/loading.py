"""From a model's name to its tower."""

import json
import os
from typing import Any

import torch

from crosslens.encoders import hub
from crosslens.encoders.base import Side
from crosslens.encoders.pytorch.images import HubImages, TimmImages, TorchvisionImages
from crosslens.encoders.pytorch.texts import HubTexts, SentenceCnn
from crosslens.encoders.pytorch.tower import Tower
from crosslens.errors import CrosslensError, EncoderError

_LONGEST_TEXT = 512


def load_tower(name: str, revision: str, side: Side, *, aligned: bool) -> Tower:
    """Load one side of a model. If it is to be `aligned`, the model must have both."""
    try:
        hub.revision_of(name, revision)
        return _load(name, revision, side, aligned)
    except CrosslensError:
        raise
    except Exception as error:  # four libraries, each with its own errors for a model that it cannot read
        cause = str(error).strip().partition("\n")[0]
        raise EncoderError(
            f"Cannot use {name} to encode {side}s ({cause}). Check the name given to --encoder."
        ) from error


def _load(name: str, revision: str, side: Side, aligned: bool) -> Tower:
    needs_pair = EncoderError(f"{name} does not encode both images and texts. Name a pair, as --encoder IMAGE+TEXT.")
    if os.path.isfile(name) and side == "text" and not aligned:
        return SentenceCnn(name)
    if name.startswith(hub.TORCHVISION):
        if aligned:
            raise needs_pair
        return TorchvisionImages(name.removeprefix(hub.TORCHVISION))
    config = _settings(name, revision, "config.json")
    if aligned and "text_config" not in config:
        raise needs_pair
    if "pretrained_cfg" in config:
        return TimmImages(f"local-dir:{name}" if os.path.isabs(name) else f"hf-hub:{name}@{revision}")
    return _from_transformers(name, revision, side)


def _from_transformers(name: str, revision: str, side: Side) -> Tower:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source: dict[str, Any] = {"trust_remote_code": False}
    if not os.path.isabs(name):
        source["revision"] = revision
    model, report = transformers.AutoModel.from_pretrained(
        name, dtype=torch.float32, output_loading_info=True, **source
    )
    if any(not key.startswith("pooler.") for key in report["missing_keys"]):
        raise ValueError(f"it lacks the weights {min(report['missing_keys'])}")
    if report["missing_keys"]:
        model.pooler = None  # its weights would be random
    if side == "image":
        return HubImages(model, transformers.AutoImageProcessor.from_pretrained(name, **source))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, **source)
    stated = _settings(name, revision, "sentence_bert_config.json").get("max_seq_length") or tokenizer.model_max_length
    positions = getattr(model.config.get_text_config(), "max_position_embeddings", _LONGEST_TEXT)
    return HubTexts(model, tokenizer, min(stated, positions, _LONGEST_TEXT), _pooling(name, revision))


def _pooling(name: str, revision: str) -> str:
    config = _settings(name, revision, "1_Pooling/config.json")
    # Some files name the mode, and others set flags such as `pooling_mode_mean_tokens`.
    flags = [key for key, value in config.items() if value is True and "mode" in key]
    modes = [flag.removeprefix("pooling_mode_").partition("_token")[0] for flag in flags]
    pooling = config.get("pooling_mode") or "+".join(modes) or "mean"
    if pooling not in ("mean", "cls") or _settings(name, revision, "2_Dense/config.json"):
        raise ValueError("only mean or class-token pooling, with no dense layer after it, is supported")
    return str(pooling)


def _settings(name: str, revision: str, file_name: str) -> dict[str, Any]:
    path = hub.folder_of(name, revision) / file_name
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
