"""Image towers from transformers, timm and torchvision."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.encoders.base import GRID, grid_cells
from crosslens.encoders.pytorch.tower import Tower
from crosslens.errors import require_extra

_BILINEAR, _BICUBIC = 2, 3


class ImageTower(Tower):
    """Takes RGB bytes, shaped (batch, side, side, 3). A region is the mean of the last feature map over its cell."""

    def __init__(self, model: Any, mean: Sequence[float], spread: Sequence[float], **about: Any) -> None:
        super().__init__()
        self.model, self.about = model, {"squash": False} | about
        self.mean, self.spread = (nn.Buffer(255 * torch.tensor(one), persistent=False) for one in (mean, spread))

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors, and the last map as (batch, width, side, side) or (batch, tokens, width)."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, regions: bool = False) -> Tensor:
        """Encode a batch. Where the map is not as wide as the vector, as below VGG's fc7, each cell gets the vector."""
        whole, grid = self.features(((inputs.float() - self.mean) / self.spread).permute(0, 3, 1, 2))
        whole = whole.flatten(1)[:, None]
        if not regions:
            return whole
        channels_first = grid.ndim == 4 and grid.shape[1] == whole.shape[2]
        tokens = grid.flatten(2).mT if channels_first else grid.flatten(1, -2) if grid.ndim > 2 else whole
        if tokens.shape[2] != whole.shape[2]:
            return whole.expand(-1, 1 + GRID**2, -1)
        side = math.isqrt(tokens.shape[1])  # class and register tokens come first
        cells = tokens.new_tensor(grid_cells(side).tolist())
        return torch.cat([whole, cells / cells.sum(dim=1, keepdim=True) @ tokens[:, -side * side :]], dim=1)


class HubImages(ImageTower):
    """A transformers backbone, or the vision half of a CLIP model."""

    def __init__(self, model: Any, processor: Any) -> None:
        size = processor.size
        edge = size.get("shortest_edge") or size["height"]
        if share := getattr(processor, "crop_pct", None):
            framing = (
                {"resize": int(edge / share), "crop": edge}
                if edge < 384
                else {"resize": edge, "crop": edge, "squash": True}
            )
        else:
            crop = processor.crop_size["height"] if getattr(processor, "do_center_crop", False) else edge
            framing = {"resize": max(edge, crop), "crop": crop, "squash": not size.get("shortest_edge")}
        mean, spread = processor.image_mean, processor.image_std
        super().__init__(
            getattr(model, "vision_model", model), mean, spread, resample=int(processor.resample), **framing
        )
        self.projection = getattr(model, "visual_projection", None)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Take the model's pooled output or, if it has no pooler, its class token."""
        output = self.model(pixel_values=images)
        grid, pooled = output.last_hidden_state, output.get("pooler_output")
        if self.projection:
            return self.projection(pooled), self.projection(getattr(self.model, "post_layernorm", nn.Identity())(grid))
        return grid[:, 0] if pooled is None else pooled, grid


class TimmImages(ImageTower):
    """What comes before a timm model's classifier, which for VGG is fc7."""

    def __init__(self, name: str) -> None:
        require_extra("timm")
        import timm

        model = timm.create_model(name, pretrained=True, num_classes=0)
        given = timm.data.resolve_model_data_config(model)
        crop, resample = given["input_size"][1], _BICUBIC if given["interpolation"] == "bicubic" else _BILINEAR
        framing = {"resize": int(crop / given["crop_pct"]), "crop": crop, "squash": given["crop_mode"] == "squash"}
        super().__init__(model, given["mean"], given["std"], resample=resample, **framing)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors and the last map."""
        grid = self.model.forward_features(images)
        return self.model.forward_head(grid, pre_logits=True), grid


class TorchvisionImages(ImageTower):
    """A torchvision classifier without its last layer. AlexNet is found nowhere else."""

    def __init__(self, name: str) -> None:
        require_extra("timm")
        from torchvision import models

        weights = models.get_model_weights(name).IMAGENET1K_V1
        model, given = models.get_model(name, weights=weights), weights.transforms()
        last = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)][-1]
        model.set_submodule(last, nn.Identity())
        resample = _BICUBIC if given.interpolation.value == "bicubic" else _BILINEAR
        super().__init__(
            model, given.mean, given.std, resize=given.resize_size[0], crop=given.crop_size[0], resample=resample
        )

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors, which also stand in for the map."""
        return (vectors := self.model(images)), vectors
