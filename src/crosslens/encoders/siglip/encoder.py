"""The default encoder: each tower is prepared once for this processor, then loaded from the cache."""

import hashlib
import json
import logging
import shutil
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from crosslens.encoders.base import Encoder, Pixels, Side, unit
from crosslens.encoders.runtime import ov, settings_for
from crosslens.encoders.siglip.checkpoint import Checkpoint
from crosslens.encoders.siglip.tokenizer import Tokenizer
from crosslens.files import built_once, cache_folder
from crosslens.progress import Progress
from crosslens.records import EncoderSpec, Floats

if TYPE_CHECKING:
    from PIL.Image import Image

    from crosslens.encoders.pytorch.tower import Tower

log = logging.getLogger(__name__)

Graph = Literal["vision", "regions", "text"]
GRAPH_VERSION = 1
"""Part of the cache key: raise it when the graphs or the statistics change."""
_FAST_SHARE = 160 / 224
_MATCH_LOGIT = -4.8  # chosen by benchmarks/weak.py


class SiglipEncoder(Encoder):
    """Any SigLIP or SigLIP 2 model, on the processor."""

    def __init__(
        self, checkpoint: Checkpoint, spec: EncoderSpec, progress: Progress, weights: Mapping[Side, Path] | None = None
    ) -> None:
        self.checkpoint, self.spec, self._progress, self._weights = checkpoint, spec, progress, weights or {}
        self._towers: dict[Graph, ov.CompiledModel] = {}
        self._mappings: dict[Graph, Pixels] = {}
        self._loading = threading.Lock()

    @property
    def resolution(self) -> int:
        """The model's own, or less under the fast preset."""
        size, patch = self.checkpoint.image_size, self.checkpoint.patch_size
        return round(size * _FAST_SHARE / patch) * patch if self.spec.preset == "fast" else size

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The checkpoint's tokenizer."""
        return Tokenizer(self.checkpoint)

    @cached_property
    def _resampling(self) -> int:
        return int(self.checkpoint.settings("preprocessor_config.json")["resample"])

    @cached_property
    def match_threshold(self) -> float:
        """The cosine at which the model's own logit for "this text describes this image" is high enough."""
        scale, bias = np.exp(self.checkpoint["logit_scale"].item()), self.checkpoint["logit_bias"].item()
        return float((_MATCH_LOGIT - bias) / scale)

    def prepare(self) -> None:
        """Build, check and cache both towers, unless that is done."""
        self._prepared("vision")
        self._prepared("text")

    def preprocess(self, image: "Image") -> Pixels:
        """Squash the whole image to a square, as in training."""
        whole_patches = self.resolution - self.resolution % self.checkpoint.patch_size
        square = image.resize((self.resolution, self.resolution), self._resampling)
        return np.asarray(square)[:whole_patches, :whole_patches]

    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""
        return self._run("vision", np.stack(batch))[:, 0]

    def encode_regions(self, batch: Sequence[Pixels]) -> Floats:
        """Pool each cell's patch tokens with the model's own head, so that regions can be compared with texts."""
        return self._run("regions", np.stack(batch))

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""
        return self._run("text", self.text_inputs(texts))[:, 0]

    def fits(self, text: str) -> bool:
        """Say whether the text is within the token limit."""
        return self.tokenizer.fits(text)

    def text_inputs(self, texts: Sequence[str]) -> Floats:
        """Return the texts' word vectors."""
        return self.checkpoint.word_vectors(self.tokenizer(texts))

    def tower(self, side: Side) -> "Tower":
        """Return one side in PyTorch."""
        from crosslens.encoders.pytorch.siglip import SiglipImages, SiglipTexts

        tower = SiglipImages(self.checkpoint, self.resolution) if side == "image" else SiglipTexts(self.checkpoint)
        return tower.with_weights(None)

    def tuned(self, weights: Mapping[Side, Path]) -> "SiglipEncoder":
        """Return the encoder with some weights replaced. It is quantised and checked like the original."""
        return SiglipEncoder(Checkpoint(self.checkpoint.folder, weights.values()), self.spec, self._progress, weights)

    def _run(self, tower: Graph, batch: NDArray[Any]) -> Floats:
        with self._loading:
            if tower not in self._towers:
                try:
                    self._towers[tower] = self._load(tower)
                except (RuntimeError, ValueError, FileNotFoundError):  # a damaged cache file
                    shutil.rmtree(self._prepared(tower))
                    self._towers[tower] = self._load(tower)
        return unit(self._towers[tower].create_infer_request().infer(batch, share_inputs=True)[0])

    def _load(self, tower: Graph) -> ov.CompiledModel:
        folder = self._prepared(tower)
        settings = json.loads((folder / "precision.json").read_bytes())["settings"]
        # OpenVINO reads the weights in place, so the mapping must live as long as the tower.
        self._mappings[tower] = np.memmap(folder / "graph.blob", np.uint8, "c")
        blob = ov.Tensor(self._mappings[tower], shared_memory=True)
        return ov.Core().import_model(blob, "CPU", settings_for(bulk=tower != "text") | settings)

    def _prepared(self, tower: Graph) -> Path:
        processor = [ov.Core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        variant = tower if tower == "text" else f"{tower}-{self.resolution}"
        identity = repr((self.spec.revision, GRAPH_VERSION, ov.__version__, processor))
        tuned = self._weights.get("text" if tower == "text" else "image")
        name = f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}-{variant}"
        return built_once((tuned.parent if tuned else cache_folder()) / name, partial(self._build, tower))

    def _build(self, tower: Graph, folder: Path) -> None:
        from crosslens.encoders.siglip import prepare, probes, towers

        inputs: NDArray[Any]
        if tower != "text":
            build = partial(
                towers.vision_tower, self.checkpoint, resolution=self.resolution, regions=tower == "regions"
            )
            inputs = np.stack([self.preprocess(image) for image in probes.images()])
        else:
            build = partial(towers.text_tower, self.checkpoint)
            inputs = self.text_inputs(probes.TEXTS)
        statistics = f"{self.checkpoint.fingerprint()}-{'text' if tower == 'text' else f'vision-{self.resolution}'}"
        with self._progress(f"Preparing the {tower} tower, once", None):
            precision, settings, compiled = prepare.compile_checked(
                build, statistics, inputs, settings_for(bulk=tower != "text")
            )
        log.info("The %s tower runs in %s.", tower, precision)
        (folder / "graph.blob").write_bytes(compiled.export_model().getbuffer())
        (folder / "precision.json").write_text(json.dumps({"name": precision, "settings": settings}))
