"""SigLIP's towers from transformers, taking the same inputs and weights as the OpenVINO ones."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import SiglipTextConfig, SiglipTextModel, SiglipVisionConfig, SiglipVisionModel

from crosslens.encoders.base import grid_cells
from crosslens.encoders.pytorch.tower import Tower
from crosslens.encoders.siglip.checkpoint import Checkpoint


def _load_weights(model: nn.Module, checkpoint: Checkpoint, prefix: str) -> Any:
    weights = {name: torch.tensor(checkpoint[f"{prefix}.{name}"]) for name in model.state_dict()}
    model.load_state_dict(weights, assign=True)
    return model


class SiglipImages(Tower):
    """Takes RGB bytes."""

    takes_any_patches = True

    def __init__(self, checkpoint: Checkpoint, resolution: int) -> None:
        super().__init__()
        with torch.device("meta"):
            model = SiglipVisionModel(SiglipVisionConfig(**checkpoint.configs["vision"]))
        self.vision_model = _load_weights(model, checkpoint, "vision_model")
        patches_per_row = resolution // checkpoint.patch_size
        self.vision_model.embeddings.position_ids = torch.tensor(checkpoint.positions(patches_per_row))[None]
        self._cells = [cell.nonzero()[0].tolist() for cell in grid_cells(patches_per_row)]

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Encode a batch."""
        return self.views_and_tokens(inputs, grid)[0]

    def views_and_tokens(self, inputs: Tensor, grid: bool) -> tuple[Tensor, Tensor]:
        """A cell's vector is the model's own head, run on that cell's tokens."""
        model, norm = self.vision_model, self.vision_model.post_layernorm
        embedded = model.embeddings((inputs / 127.5 - 1).permute(0, 3, 1, 2))
        last = model.encoder(inputs_embeds=embedded).last_hidden_state
        tokens = nn.functional.layer_norm(last, norm.normalized_shape, eps=norm.eps)
        scaled = tokens * norm.weight + norm.bias
        views = [model.head(scaled)]
        if grid:
            views += [model.head(scaled[:, cell]) for cell in self._cells]
        return torch.stack(views, dim=1), tokens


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
        tokens = model.encoder(inputs + model.embeddings.position_embedding.weight).last_hidden_state
        return torch.as_tensor(model.head(model.final_layer_norm(tokens[:, -1:])))
