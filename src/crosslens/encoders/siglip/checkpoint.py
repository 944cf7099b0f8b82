"""A SigLIP checkpoint on disk: its shapes and its weights."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open

from crosslens.errors import EncoderError
from crosslens.records import Floats, Integers

TowerName = Literal["vision", "text"]
"""What the checkpoint calls a tower, in its config and its tensor names."""

# A config.json lists only what differs from the base size.
_BASE_SIZE = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "hidden_act": "gelu_pytorch_tanh",
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}
_TOKEN_EMBEDDINGS = "text_model.embeddings.token_embedding.weight"
FAST_TOKENIZER = "tokenizer.json"
# Any one of each will do. Transformers 5 saves the last.
_NEEDED = (
    ("config.json",),
    ("*.safetensors",),
    ("tokenizer_config.json",),
    ("preprocessor_config.json", "processor_config.json"),
    ("tokenizer.model", "spiece.model", FAST_TOKENIZER),
)
_SHARD = re.compile(r"(.*)-\d{5}-of-(\d{5})\.safetensors")


@dataclass(frozen=True)
class TowerShape:
    """The dimensions of one tower."""

    width: int
    depth: int
    heads: int
    epsilon: float


def _files_by_tensor(paths: Iterable[Path]) -> dict[str, Path]:
    return {name: path for path in paths for name in safe_open(path, "np").keys()}  # noqa: SIM118


def is_siglip(folder: Path) -> bool:
    """Say whether a model is of this family. One that cannot be read is left for `Checkpoint` to report."""
    try:
        return json.loads((folder / "config.json").read_bytes()).get("model_type") in ("siglip", "siglip2")
    except OSError, ValueError:
        return True


def missing_files(folder: Path) -> list[str]:
    """Name the files that a model's folder lacks."""
    missing = [names[0] for names in _NEEDED if not any(path.exists() for name in names for path in folder.glob(name))]
    shards = filter(None, (_SHARD.fullmatch(path.name) for path in folder.glob("*.safetensors")))
    for stem, count in {shard.groups() for shard in shards}:
        names = (f"{stem}-{number:05}-of-{count}.safetensors" for number in range(1, int(count) + 1))
        missing += [name for name in names if not (folder / name).exists()]
    return missing


class Checkpoint:
    """Reads single tensors, and single rows of the token embedding table, from mapped safetensors files.

    The tensors in the files `tuned` take the place of the folder's.
    """

    def __init__(self, folder: Path, tuned: Iterable[Path] = ()) -> None:
        self.folder = folder
        if missing := missing_files(folder):
            raise EncoderError(f"{folder} is not a whole model: it lacks {', '.join(missing)}. Download or add that.")
        try:
            config = self.settings("config.json")
            self.configs = {tower: _BASE_SIZE | config.get(f"{tower}_config", {}) for tower in ("vision", "text")}
            paths = sorted(folder.glob("*.safetensors"))
            self._untuned_files = _files_by_tensor(paths)
            self._files = self._untuned_files | _files_by_tensor(tuned)
        except (OSError, ValueError, SafetensorError) as error:
            raise EncoderError(f"{folder} is not a whole model ({error}). Download it again.") from error
        activations = {tower_config["hidden_act"] for tower_config in self.configs.values()}
        if activations != {_BASE_SIZE["hidden_act"]}:
            raise EncoderError(f"{folder} has an activation function that SigLIP does not. Choose another model.")
        if _TOKEN_EMBEDDINGS not in self._files:
            raise EncoderError(f"{folder} has no weights. Add the model's .safetensors files.")
        if safe_open(self._files[_TOKEN_EMBEDDINGS], "np").get_slice(_TOKEN_EMBEDDINGS).get_dtype() == "BF16":
            import ml_dtypes  # noqa: F401  (registers bfloat16 with NumPy, and is slow to load)
        vision = self.configs["vision"]
        if config["model_type"] == "siglip2":  # NaFlex, which is run at the square of its position table
            vision["image_size"] = math.isqrt(vision.pop("num_patches", 256)) * vision["patch_size"]
        self.image_size: int = vision["image_size"]
        self.patch_size: int = vision["patch_size"]
        self.token_limit: int = self.configs["text"]["max_position_embeddings"]

    def settings(self, file_name: str) -> dict[str, Any]:
        """Read one of the checkpoint's JSON files."""
        return dict(json.loads((self.folder / file_name).read_bytes()))

    def resample(self) -> int:
        """Return Pillow's number for the filter that images are shrunk with."""
        if (self.folder / "preprocessor_config.json").exists():
            return int(self.settings("preprocessor_config.json")["resample"])
        return int(self.settings("processor_config.json")["image_processor"]["resample"])

    def shape(self, tower: TowerName) -> TowerShape:
        """Return a tower's dimensions."""
        config = self.configs[tower]
        return TowerShape(
            width=config["hidden_size"],
            depth=config["num_hidden_layers"],
            heads=config["num_attention_heads"],
            epsilon=config["layer_norm_eps"],
        )

    def fingerprint(self) -> str:
        """Identify the untuned weights by the start of every tensor, which is far quicker than reading them all."""
        digest = hashlib.sha256()
        files = {path: safe_open(path, "np") for path in set(self._untuned_files.values())}
        for name, path in sorted(self._untuned_files.items()):
            if name.startswith(("vision_model", "text_model")):
                digest.update(np.asarray(files[path].get_slice(name)[:1], np.float32).tobytes())
        return digest.hexdigest()[:16]

    def __getitem__(self, name: str) -> Floats:
        # Opened afresh each time, so that pages already read leave this process's memory.
        tensor = np.asarray(safe_open(self._files[name], "np").get_tensor(name), np.float32)
        if name.endswith("patch_embedding.weight") and tensor.ndim == 2:  # NaFlex keeps a matrix, not a kernel
            return tensor.reshape(len(tensor), self.patch_size, self.patch_size, 3).transpose(0, 3, 1, 2)
        return tensor

    def positions(self, patches_per_row: int) -> Integers:
        """Give each patch the nearest trained position. Interpolated ones, which the model never saw, cost recall."""
        trained = self.image_size // self.patch_size
        nearest = (2 * np.arange(patches_per_row) + 1) * trained // (2 * patches_per_row)
        return (nearest[:, None] * trained + nearest).ravel()

    @cached_property
    def _token_table(self) -> Any:
        return safe_open(self._files[_TOKEN_EMBEDDINGS], "np").get_slice(_TOKEN_EMBEDDINGS)

    def word_vectors(self, tokens: Integers) -> Floats:
        """Look tokens up without loading the table, which is half of the checkpoint."""
        table = self._token_table
        distinct, inverse = np.unique(tokens, return_inverse=True)
        rows = np.concatenate([table[token : token + 1] for token in distinct.tolist()], dtype=np.float32)
        return rows[inverse.reshape(tokens.shape)]
