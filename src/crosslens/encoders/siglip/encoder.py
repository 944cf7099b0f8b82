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

from crosslens.encoders.base import Encoder, Side, unit
from crosslens.encoders.framing import Framing, Pixels
from crosslens.encoders.runtime import ov, settings_for
from crosslens.encoders.siglip.checkpoint import Checkpoint
from crosslens.encoders.siglip.tokenizer import Tokenizer
from crosslens.files import built_once, cache_folder, cached_arrays
from crosslens.progress import Progress
from crosslens.records import EncoderSpec, Floats
from crosslens.regions import Regions

if TYPE_CHECKING:
    from crosslens.encoders.pytorch.tower import Tower
    from crosslens.encoders.siglip.region_head import RegionHead

log = logging.getLogger(__name__)

GraphName = Literal["vision", "grid", "text"]
"""The text tower, or the vision tower with or without the outputs for the grid."""
GRAPH_VERSION = 3
"""Part of the cache key: raise it when the graphs or the statistics change."""
_FAST_SCALE = 160 / 224


class SiglipEncoder(Encoder):
    """Any SigLIP or SigLIP 2 model, on the processor."""

    def __init__(
        self, checkpoint: Checkpoint, spec: EncoderSpec, progress: Progress, weights: Mapping[Side, Path] | None = None
    ) -> None:
        self.checkpoint = checkpoint
        self.spec = spec
        self._progress = progress
        self._weights = weights or {}
        self._compiled: dict[GraphName, ov.CompiledModel] = {}
        self._mapped_blobs: dict[GraphName, Pixels] = {}
        self._loading = threading.Lock()

    @cached_property
    def framing(self) -> Framing:
        """The whole image is squashed to a square, as in training. The fast preset has a smaller one."""
        size, patch = self.checkpoint.image_size, self.checkpoint.patch_size
        if self.spec.preset == "fast":
            size = round(size * _FAST_SCALE / patch) * patch
        return Framing(resize=size, crop=size, squash=True, resample=self.checkpoint.resample(), patch=patch)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """The checkpoint's tokenizer."""
        return Tokenizer(self.checkpoint)

    @cached_property
    def region_basis(self) -> Floats:
        """The directions in which regions are coded."""

        def compute() -> dict[str, Floats]:
            from crosslens.encoders.siglip.region_head import region_basis

            return {"basis": region_basis(self.checkpoint)}

        assert not self._weights, "a tuned encoder uses its base's regions"
        basis: Floats = cached_arrays(f"{self.checkpoint.fingerprint()}-region-basis", compute)["basis"]
        return basis

    def prepare(self) -> None:
        """Build, check and cache both towers, unless that is done."""
        self._prepared("vision")
        self._prepared("text")

    def encode_pixels(self, batch: Sequence[Pixels]) -> Floats:
        """Return a row for each preprocessed image."""
        return self.encode_views(batch, grid=False, regions=False)[0][:, 0]

    def encode_grid(self, batch: Sequence[Pixels]) -> Floats:
        """Pool each cell's patch tokens with the model's own head, so that cells can be compared with texts."""
        return self.encode_views(batch, grid=True, regions=False)[0]

    def encode_views(self, batch: Sequence[Pixels], *, grid: bool, regions: bool) -> tuple[Floats, Regions | None]:
        """Run the vision tower once."""
        views, tokens = self._run("grid" if grid else "vision", np.stack(batch))
        return unit(views), self._regions_of(tokens) if regions else None

    def _regions_of(self, tokens: Floats) -> Regions:
        """Cluster the vision tower's last tokens, and pool each cluster with the model's own head."""
        with self._loading:
            head = self._region_head
        return head(tokens)

    @cached_property
    def _region_head(self) -> RegionHead:
        from crosslens.encoders.siglip.region_head import RegionHead

        return RegionHead(self.checkpoint, self.region_basis, self.resolution // self.checkpoint.patch_size)

    def encode_texts(self, texts: Sequence[str]) -> Floats:
        """Return a row for each text."""
        (vectors,) = self._run("text", self.text_inputs(texts))
        return unit(vectors[:, 0])

    def fits(self, text: str) -> bool:
        """Say whether the text is within the token limit."""
        return self.tokenizer.fits(text)

    def usual_case(self, word: str) -> Literal["lower", "capital", "rare"] | None:
        """Look a word up in the tokenizer's vocabulary."""
        return self.tokenizer.usual_case(word)

    def text_inputs(self, texts: Sequence[str]) -> Floats:
        """Return the texts' word vectors."""
        return self.checkpoint.word_vectors(self.tokenizer(texts))

    def tower(self, side: Side) -> Tower:
        """Return one side in PyTorch."""
        from crosslens.encoders.pytorch.siglip import SiglipImages, SiglipTexts

        tower = SiglipImages(self.checkpoint, self.resolution) if side == "image" else SiglipTexts(self.checkpoint)
        return tower.with_weights(None)

    def tuned(self, weights: Mapping[Side, Path]) -> SiglipEncoder:
        """Return the encoder with some weights replaced. It is quantised and checked like the original."""
        return SiglipEncoder(Checkpoint(self.checkpoint.folder, weights.values()), self.spec, self._progress, weights)

    def _run(self, graph: GraphName, batch: NDArray[Any]) -> list[Floats]:
        with self._loading:
            if graph not in self._compiled:
                try:
                    self._compiled[graph] = self._load(graph)
                except RuntimeError, ValueError, FileNotFoundError:  # a damaged cache file
                    self._mapped_blobs.pop(graph, None)  # Windows cannot delete a mapped file
                    shutil.rmtree(self._prepared(graph))
                    self._compiled[graph] = self._load(graph)
        return list(self._compiled[graph].create_infer_request().infer(batch, share_inputs=True).values())

    def _load(self, graph: GraphName) -> ov.CompiledModel:
        folder = self._prepared(graph)
        settings = json.loads((folder / "precision.json").read_bytes())["settings"]
        # OpenVINO reads the weights in place, so the mapping must live as long as the compiled model.
        self._mapped_blobs[graph] = np.memmap(folder / "graph.blob", np.uint8, "c")
        blob = ov.Tensor(self._mapped_blobs[graph], shared_memory=True)
        return ov.Core().import_model(blob, "CPU", settings_for(bulk=graph != "text") | settings)

    def _prepared(self, graph: GraphName) -> Path:
        """Return the folder that holds the compiled graph, building it if it is missing."""
        processor = [ov.Core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        identity = repr((self.spec.revision, GRAPH_VERSION, ov.__version__, processor))
        key = hashlib.sha256(identity.encode()).hexdigest()[:16]
        if graph == "text":
            name = f"{key}-text"
            tuned_weights = self._weights.get("text")
        else:
            name = f"{key}-{graph}-{self.resolution}"
            tuned_weights = self._weights.get("image")
        parent = tuned_weights.parent if tuned_weights else cache_folder()
        return built_once(parent / name, partial(self._build, graph))

    def _build(self, graph: GraphName, folder: Path) -> None:
        from crosslens.encoders import probes
        from crosslens.encoders.siglip import prepare, towers

        inputs: NDArray[Any]
        if graph == "text":
            build = partial(towers.text_tower, self.checkpoint)
            inputs = self.text_inputs(probes.TEXTS)
            statistics_name = f"{self.checkpoint.fingerprint()}-text"
        else:
            grid = graph == "grid"
            build = partial(towers.vision_tower, self.checkpoint, resolution=self.resolution, grid=grid)
            inputs = np.stack([self.preprocess(image) for image in probes.images()])
            statistics_name = f"{self.checkpoint.fingerprint()}-vision-{self.resolution}"
        with self._progress(f"Preparing the {graph} tower, once", None):
            precision, settings, compiled = prepare.compile_checked(
                build, statistics_name, inputs, settings_for(bulk=graph != "text")
            )
        log.info("The %s tower runs in %s.", graph, precision)
        (folder / "graph.blob").write_bytes(compiled.export_model().getbuffer())
        (folder / "precision.json").write_text(json.dumps({"name": precision, "settings": settings}))
