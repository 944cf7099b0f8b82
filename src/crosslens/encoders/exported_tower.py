"""One tower exported to ONNX: where its files are kept, and how they are read and run."""

import hashlib
import json
import shutil
import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from crosslens.encoders.base import Side, unit
from crosslens.encoders.runtime import FLOAT32, ov, settings_for
from crosslens.errors import EncoderError, missing_extra
from crosslens.files import built_once, cache_folder
from crosslens.progress import Progress
from crosslens.records import Floats

if TYPE_CHECKING:
    from tokenizers import Tokenizer

    from crosslens.encoders.pytorch.tower import Tower


def export_folder(home: Path | None, name: str, revision: str, side: Side) -> Path:
    """Return the folder for one tower's files, under `home` or else in the cache."""
    key = hashlib.sha256(ascii((name, revision)).encode()).hexdigest()[:16]
    return (home or cache_folder()) / f"{key}-{side}"


def is_exported(home: Path | None, name: str, revision: str, side: Side = "text") -> bool:
    """Say whether a model can be used without its original files."""
    return export_folder(home, name, revision, side).exists()


class _TowerFiles(NamedTuple):
    """The contents of `about.json`, `tokenizer.json` (for a text tower) and `graph.onnx`."""

    input_config: dict[str, Any]
    tokenizer: Tokenizer | None
    graph: ov.Model


@dataclass
class ExportedTower:
    """An image or text tower, exported to `folder` on first use.

    `aligned` means that the same model supplies both towers. `weights` is a file of fine-tuned weights.
    """

    name: str
    revision: str
    side: Side
    folder: Path
    aligned: bool
    progress: Progress
    weights: Path | None = None
    _loading: threading.Lock = field(default_factory=threading.Lock, init=False)

    def in_pytorch(self) -> Tower:
        """Return the network in PyTorch."""
        from crosslens.encoders.pytorch.loading import load_tower

        return load_tower(self.name, self.revision, self.side, aligned=self.aligned).with_weights(self.weights)

    def prepare(self) -> None:
        """Export the tower and read its files, unless that is done."""
        _ = self._files

    def _export(self, draft: Path) -> None:
        from crosslens.encoders.pytorch.onnx import export_tower

        with self.progress(f"Exporting the {self.side} encoder, once", None):
            export_tower(self.in_pytorch(), draft)

    def _read(self) -> _TowerFiles:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(self.folder / "tokenizer.json")) if self.side == "text" else None
        input_config = json.loads((self.folder / "about.json").read_bytes())
        graph = ov.Core().read_model(self.folder / "graph.onnx")
        return _TowerFiles(input_config, tokenizer, graph)

    @cached_property
    def _files(self) -> _TowerFiles:
        with self._loading:
            built_once(self.folder, self._export)
            try:
                return self._read()
            except Exception as error:  # the tokenizer's reader raises plain `Exception`
                if missing_extra("train"):
                    raise EncoderError(
                        f"Cannot read {self.folder} ({error}). Restore it, or install the train extra."
                    ) from error
                fresh = built_once(self.folder.with_name(f"{self.folder.name}-new"), self._export)
                shutil.rmtree(self.folder)
                fresh.rename(self.folder)
                return self._read()

    @property
    def input_config(self) -> dict[str, Any]:
        """The `Tower.input_config` that was saved with the graph."""
        return self._files.input_config

    @property
    def tokenizer(self) -> Tokenizer:
        """A text tower's tokenizer, which truncates at the model's limit and does not pad."""
        assert self._files.tokenizer is not None
        return self._files.tokenizer

    @cached_property
    def _compiled(self) -> ov.CompiledModel:
        settings = settings_for(bulk=self.side == "image")
        if self.side == "text":
            settings |= FLOAT32
        return ov.Core().compile_model(self._files.graph, "CPU", settings)

    def __call__(self, batch: NDArray[Any]) -> Floats:
        """Return unit vectors, shaped (batch, view, width)."""
        return unit(self._compiled.create_infer_request().infer(batch)[0])
