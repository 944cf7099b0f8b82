"""AMC: Chen, Bui, Fang, Wang and Nevatia, Attention guided Multi-modal Correlation Learning, CVPR 2017.

    score(q, x) = cos(q^m, x^q), with x^q from `training/nn/attention.py`
    from clicks:    Σ_j [α − score(q, x⁺) + score(q, x⁻_j)]₊
    from captions:  Σ_k [α − score(q, x) + score(q_k, x)]₊ + [α − score(q, x) + score(q, x_k)]₊

Unlike the paper, inputs are the encoder's vectors along their principal directions, the weights start from
zero-shot search, regions are pooled from one pass instead of nine crops, and x⁺ is drawn by its clicks instead
of always being the most clicked.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import Graph, Pipeline, PipelineConfig
from crosslens.search.scorer_inputs import Batch
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.items import ItemTensors
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.attention import Attention
from crosslens.training.nn.layers import unit

_PASSES = 2
_AVERAGED_WEIGHT = 3  # as for the paper's three negatives, so that it weighs the same against RCCA's penalty
_MOST_CLUSTERED = 10_000  # items, whose clusters take 100 kB each
_SKIPPED_WEIGHT = 4.0  # the weight of a negative that was shown for the query, against any other


class Amc(Method):
    """Reorders a shortlist. Learns from clicks with the items' own keywords, or from captions with suggested ones."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`size` is d, `margin` is α and `negatives` is t, or 0 for all of a batch.

        With `many_keywords` an item has up to 100, as in the paper, and not 16.
        The last three make the paper's variants.
        `regions` are the paper's 3×3 grid, or the clusters of patches that search itself uses.
        """

        epochs: int = 8
        patience: int = 8
        batch_size: int = 64
        learning_rate: float = 3e-3
        weight_decay: float = 1.0
        half_precision: bool = True
        size: int = 160
        margin: float = 0.3
        negatives: int = 0
        many_keywords: bool = False
        regions: Literal["grid", "clusters"] = "grid"
        pixels: Literal["attend", "plain", "off"] = "attend"
        words: Literal["attend", "plain", "off"] = "attend"
        fusion: Literal["attend", "late", "bilinear"] = "attend"

    def __init__(self, data: ClickData | Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self._first_stage = data.base_pipeline.first_stage() if isinstance(data, ClickData) else Pipeline()
        self.items = ItemTensors(self.config().item_inputs, Batch(data.images.cpu().numpy(), data.keys, data.features))
        texts = data.texts if isinstance(data, ClickData) else data.captions
        keywords = self.items.keyword_vectors
        if keywords is None or len(keywords) < 2:  # too few to have principal directions
            keywords = texts
        _, region_count, keyword_count = (part.shape[1] for part in self.items[torch.zeros(1, dtype=torch.long)])
        self.attention = Attention(data.images, texts, keywords, settings.size, region_count, keyword_count).to(
            texts.device
        )
        self.attention.start_from_zero_shot(aligned=data.aligned, attends=settings.pixels == "attend")
        self.late = nn.Parameter(torch.full((2,), 0.5))
        self.bilinear = None
        if settings.fusion == "bilinear":
            self.bilinear = nn.Bilinear(settings.size, settings.size, settings.size)

    @classmethod
    def required_inputs(cls, settings: Any) -> tuple[str, ...]:
        """Require the grid if it is attended to."""
        return ("grid",) if (settings.pixels, settings.regions) == ("attend", "grid") else ()

    @classmethod
    def choices_for(cls, data: ClickData | Pairs, settings: Any) -> dict[str, tuple[Any, ...]]:
        """Try both kinds of region, where the collection has clusters and they fit in memory."""
        has_clusters = data.features is not None and data.features.has_regions and len(data.keys) <= _MOST_CLUSTERED
        return {"regions": ("grid", "clusters")} if settings.pixels == "attend" and has_clusters else {}

    def config(self) -> PipelineConfig:
        """Keep the first stage's weights, and declare the scorer's inputs and outputs."""
        if self.settings.words == "off":
            keywords = "no_keywords"
        elif isinstance(self.data, ClickData):
            keywords = "own_keywords"
        else:  # an item's own words are its captions, which are the answers
            keywords = "suggested_keywords"
        if self.settings.many_keywords and self.settings.words != "off":
            keywords = f"many_{keywords}"
        regions: str = "repeated_image"
        outputs = ["modality_weights", "keyword_weights"]
        if self.settings.pixels == "attend":
            regions = self.settings.regions
            outputs.append("region_weights")
        return replace(self._first_stage.config, item_inputs=("image", regions, keywords), pair_outputs=tuple(outputs))

    def inherited(self) -> dict[str, Graph]:
        """Return the first stage."""
        return dict(self._first_stage.graphs)

    def examples(self, graph: str, rows: Tensor) -> tuple[Tensor, ...]:
        """Return real inputs of a graph."""
        return self.items[rows % len(self.data.keys)] if graph == "item_state" else super().examples(graph, rows)

    def item_state(self, images: Tensor, regions: Tensor, keywords: Tensor) -> Tensor:
        """Project an item."""
        return self.attention.item_state(images, regions, keywords)

    def query_state(self, texts: Tensor) -> Tensor:
        """Project a query."""
        return self.attention.query_state(texts)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the scores (q, n), and the weights of the modalities, the keywords and the regions."""
        settings = self.settings
        attention = self.attention
        v, region_map = attention.pixels(queries, items, attend=settings.pixels == "attend")
        k, keyword_weights = attention.words(queries, items, attend=settings.words == "attend")
        has_words = attention.has_words(items)
        if settings.words == "off":
            has_words = torch.zeros_like(has_words)
        available = torch.stack([torch.full_like(has_words, settings.pixels != "off"), has_words], dim=1)
        x, shares = attention.mix(queries, [v, k], available)
        if settings.fusion == "late":
            shares = (self.late * available).expand_as(shares)
            cosines = torch.stack([attention.cosine(queries, modality) for modality in (v, k)], dim=2)
            return (shares * cosines).sum(dim=2), shares, keyword_weights, region_map
        if self.bilinear:  # neither side depends on the query, so one row serves all
            # In two steps: given three operands, opt_einsum would freeze the batch size into the exported graph.
            maps = torch.einsum("ni,oij->noj", unit(v[0]), self.bilinear.weight)
            x = torch.einsum("noj,nj->no", maps, unit(k[0]))[None] + self.bilinear.bias
        return attention.cosine(queries, x), shares, keyword_weights, region_map

    def epoch(self) -> Iterator[Losses]:
        """Visit each row several times, since a visit draws only one of its clicks or captions."""
        for _ in range(_PASSES):
            yield from super().epoch()
        self._schedule.step()

    def optimiser(self) -> torch.optim.Optimizer:
        """Return Adam, with a rate that falls over the epochs."""
        adam = super().optimiser()
        self._schedule = torch.optim.lr_scheduler.LinearLR(adam, 1, 0.05, self.settings.epochs)
        return adam

    def scores(self, texts: Tensor, items: Tensor) -> Tensor:
        """Score texts against training items."""
        return self.pair(self.query_state(texts), self.item_state(*self.items[items]))[0]

    def losses(self, rows: Tensor) -> Losses:
        """Return the margin loss."""
        if isinstance(self.data, ClickData):
            return {"margin": click_margin_loss(self.data, rows, self.scores, self.settings)}
        # One caption for each image, so that no negative is another caption of the same image.
        scores = self.scores(self.data.one_caption(rows), rows)
        others = ~torch.eye(len(rows), dtype=torch.bool, device=scores.device)
        hinges = {"images": scores - scores.diag()[:, None], "captions": scores - scores.diag()}
        return {
            name: ((self.settings.margin + gaps).relu() * others).sum() / len(rows) for name, gaps in hinges.items()
        }


def click_margin_loss(data: ClickData, rows: Tensor, score: Any, settings: Any) -> Tensor:
    """Draw a clicked item for each query, and set it against the batch's items that were not clicked for that query.

    t of those are drawn. With t = 0 all are averaged, which is a drawn one's loss in expectation, with far less noise.
    Each query also brings two results that were shown but skipped.
    """
    items, clicks, examinations, debiased_ctr = data.batch(rows)
    clicked = torch.multinomial(clicks * debiased_ctr.clamp(max=1) ** 2, 1)[:, 0]
    skipped = torch.multinomial((clicks == 0) * examinations + 1e-6, 2, replacement=True).flatten()
    needed, columns = torch.cat([clicked, skipped]).unique(return_inverse=True)
    scores = score(data.texts[rows], items[needed]).float()
    positives = scores.gather(1, columns[: len(rows), None])
    weights = (clicks[:, needed] == 0) * torch.where(examinations[:, needed] > 0, _SKIPPED_WEIGHT, 1.0)
    hinges = (settings.margin - positives + scores).relu()
    if settings.negatives:
        drawn = torch.multinomial(weights + 1e-9, settings.negatives, replacement=True)
        return torch.as_tensor((hinges * (weights > 0)).gather(1, drawn).sum(dim=1).mean())
    mean_hinges = (hinges * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=1)
    return torch.as_tensor(_AVERAGED_WEIGHT * mean_hinges.mean())
