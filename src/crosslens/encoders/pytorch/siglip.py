"""SigLIP's towers from transformers, taking the same inputs and weights as the OpenVINO ones."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import SiglipTextConfig, SiglipTextModel, SiglipVisionConfig, SiglipVisionModel

from crosslens.encoders.base import grid_cells
from crosslens.encoders.pytorch.tower import Tower
from crosslens.encoders.siglip.checkpoint import Checkpoint
from crosslens.encoders.siglip.clusters import farthest_point_clusters, region_count, shares_of, smoothing


def _load_weights(model: nn.Module, checkpoint: Checkpoint, prefix: str) -> Any:
    weights = {name: torch.tensor(checkpoint[f"{prefix}.{name}"]) for name in model.state_dict()}
    model.load_state_dict(weights, assign=True)
    return model


class SiglipImages(Tower):
    """Takes RGB bytes."""

    takes_any_patches = True
    has_fixed_kernels = True

    def __init__(self, checkpoint: Checkpoint, resolution: int) -> None:
        super().__init__()
        with torch.device("meta"):
            model = SiglipVisionModel(SiglipVisionConfig(**checkpoint.configs["vision"]))
        self.vision_model = _load_weights(model, checkpoint, "vision_model")
        patches_per_row = resolution // checkpoint.patch_size
        self.vision_model.embeddings.position_ids = torch.tensor(checkpoint.positions(patches_per_row))[None]
        self._side = patches_per_row
        cells = [torch.tensor(cell.nonzero()[0]) for cell in grid_cells(patches_per_row)]
        self._cell_sizes = [len(cell) for cell in cells]
        self._cell_patches = nn.Buffer(torch.cat(cells), persistent=False)
        self._smoothing = nn.Buffer(torch.tensor(smoothing(patches_per_row)), persistent=False)

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Encode a batch."""
        return self._views(self.tokens(inputs), grid)

    def tokens(self, inputs: Tensor) -> Tensor:
        """Return the last block's tokens, normalised but not yet scaled."""
        model, norm = self.vision_model, self.vision_model.post_layernorm
        embedded = model.embeddings((inputs / 127.5 - 1).permute(0, 3, 1, 2))
        last = model.encoder(inputs_embeds=embedded.contiguous()).last_hidden_state
        return nn.functional.layer_norm(last, norm.normalized_shape, eps=norm.eps)

    def views_and_regions(self, inputs: Tensor, grid: bool, basis: Tensor) -> tuple[Tensor, ...]:
        """Make the regions as `siglip.region_head` describes them."""
        tokens, count = self.tokens(inputs), region_count(self._side)
        smoothed = self._smoothing.float() @ tokens.float()
        layouts = farthest_point_clusters(torch.cdist(smoothed, smoothed).square(), count, torch)
        centres = (shares_of(layouts, count, torch) @ smoothed).to(tokens.dtype)
        pooled = self._pool(centres.flatten(0, 1)[:, None]).unflatten(0, (-1, count))
        vectors = nn.functional.normalize(pooled.float(), dim=2)
        means = vectors.mean(dim=1)
        deviations = (vectors - means[:, None]) @ basis
        return self._views(tokens, grid), means, deviations, layouts.unflatten(1, (self._side, self._side))

    def _views(self, tokens: Tensor, grid: bool) -> Tensor:
        """A cell's vector is the model's own head, run on that cell's tokens."""
        cells = tokens[:, self._cell_patches].split(self._cell_sizes, dim=1) if grid else ()
        return torch.stack([self._pool(own) for own in (tokens, *cells)], dim=1)

    def _pool(self, tokens: Tensor) -> Tensor:
        norm = self.vision_model.post_layernorm
        return torch.as_tensor(self.vision_model.head(tokens * norm.weight + norm.bias))


class SiglipTexts(Tower):
    """Takes word vectors, so the table of them, which is half of the checkpoint, is never loaded."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        with torch.device("meta"):
            model = SiglipTextModel(SiglipTextConfig(**checkpoint.configs["text"]))
        del model.embeddings.token_embedding, model.embeddings.position_ids
        self.text_model = _load_weights(model, checkpoint, "text_model")

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Encode a batch."""
        model = self.text_model
        positions = model.embeddings.position_embedding.weight
        tokens = model.encoder(inputs.to(positions.dtype) + positions).last_hidden_state
        return torch.as_tensor(model.head(model.final_layer_norm(tokens[:, -1:])))
