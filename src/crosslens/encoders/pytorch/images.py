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
    """Takes RGB bytes, shaped (batch, height, width, 3). A region is the last feature map's mean over its cell."""

    def __init__(self, model: Any, mean: Sequence[float], std: Sequence[float], **input_config: Any) -> None:
        super().__init__()
        self.model = model
        self.input_config = {"squash": False} | input_config
        # The buffers' names are written into the exported graph.
        self.mean = nn.Buffer(255 * torch.tensor(mean), persistent=False)
        self.spread = nn.Buffer(255 * torch.tensor(std), persistent=False)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors, and the last feature map as (batch, width, rows, columns) or (batch, tokens, width)."""
        raise NotImplementedError

    def forward(self, inputs: Tensor, grid: bool = False) -> Tensor:
        """Encode a batch. Where the map is not as wide as the vector, as below VGG's fc7, each cell gets the vector."""
        normalised = (inputs.to(self.mean.dtype) - self.mean) / self.spread
        vectors, feature_map = self.features(normalised.permute(0, 3, 1, 2))
        whole = vectors.flatten(1)[:, None]
        if not grid:
            return whole
        width = whole.shape[2]
        if feature_map.ndim == 4 and feature_map.shape[1] == width:  # channels first
            tokens = feature_map.flatten(2).mT
        elif feature_map.ndim > 2:
            tokens = feature_map.flatten(1, -2)
        else:
            tokens = whole
        if tokens.shape[2] != width:
            return whole.expand(-1, 1 + GRID**2, -1)
        per_row = math.isqrt(tokens.shape[1])
        cells = tokens.new_tensor(grid_cells(per_row).tolist())
        cell_weights = cells / cells.sum(dim=1, keepdim=True)
        patches = tokens[:, -per_row * per_row :]  # class and register tokens come first
        return torch.cat([whole, cell_weights @ patches], dim=1)


def _resize_and_crop(processor: Any) -> dict[str, Any]:
    """Read the geometry of a transformers image processor. `squash` means that the aspect ratio is not kept."""
    shortest_edge = processor.size.get("shortest_edge")
    edge = shortest_edge or processor.size["height"]
    crop_fraction = getattr(processor, "crop_pct", None)
    if not crop_fraction:
        crop = processor.crop_size["height"] if getattr(processor, "do_center_crop", False) else edge
        return {"resize": max(edge, crop), "crop": crop, "squash": not shortest_edge}
    if edge < 384:  # ConvNeXt's processor crops only below this size
        return {"resize": int(edge / crop_fraction), "crop": edge}
    return {"resize": edge, "crop": edge, "squash": True}


class HubImages(ImageTower):
    """A transformers backbone, or the vision tower of a CLIP model."""

    def __init__(self, model: Any, processor: Any) -> None:
        backbone = getattr(model, "vision_model", model)
        geometry = _resize_and_crop(processor)
        resample = int(processor.resample)
        super().__init__(backbone, processor.image_mean, processor.image_std, resample=resample, **geometry)
        self.projection = getattr(model, "visual_projection", None)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Take the model's pooled output or, if it has no pooler, its class token."""
        output = self.model(pixel_values=images)
        feature_map = output.last_hidden_state
        pooled = output.get("pooler_output")
        if self.projection:
            final_norm = getattr(self.model, "post_layernorm", nn.Identity())
            return self.projection(pooled), self.projection(final_norm(feature_map))
        if pooled is None:
            pooled = feature_map[:, 0]
        return pooled, feature_map


class TimmImages(ImageTower):
    """What comes before a timm model's classifier, which for VGG is fc7."""

    def __init__(self, name: str) -> None:
        require_extra("timm")
        import timm

        model = timm.create_model(name, pretrained=True, num_classes=0)
        config = timm.data.resolve_model_data_config(model)
        crop = config["input_size"][1]
        resample = _BICUBIC if config["interpolation"] == "bicubic" else _BILINEAR
        geometry = {"resize": int(crop / config["crop_pct"]), "crop": crop, "squash": config["crop_mode"] == "squash"}
        super().__init__(model, config["mean"], config["std"], resample=resample, **geometry)

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors and the last map."""
        feature_map = self.model.forward_features(images)
        return self.model.forward_head(feature_map, pre_logits=True), feature_map


class TorchvisionImages(ImageTower):
    """A torchvision classifier without its last layer. AlexNet is found nowhere else."""

    def __init__(self, name: str) -> None:
        require_extra("timm")
        from torchvision import models

        weights = models.get_model_weights(name).IMAGENET1K_V1
        model = models.get_model(name, weights=weights)
        config = weights.transforms()
        last = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)][-1]
        model.set_submodule(last, nn.Identity())
        resample = _BICUBIC if config.interpolation.value == "bicubic" else _BILINEAR
        super().__init__(
            model, config.mean, config.std, resize=config.resize_size[0], crop=config.crop_size[0], resample=resample
        )

    def features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors, which also stand in for the map."""
        vectors = self.model(images)
        return vectors, vectors
