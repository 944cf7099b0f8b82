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

from crosslens.models.pipeline import ADAPTER, PROJECTOR, Pipeline, PipelineConfig
from crosslens.training.data.clicks import ClickData
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.attention import Attention
from crosslens.training.nn.layers import unit

_PASSES = 2
_PASSED_OVER = 4.0  # the weight of a negative that was shown for the query, against any other


class Amc(Method):
    """Reorders a shortlist. Learns from clicks with the items' own keywords, or from captions with suggested ones."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`size` is d, `margin` is α and `negatives` is t. The last three make the paper's variants."""

        epochs: int = 8
        patience: int = 8
        batch_size: int = 64
        learning_rate: float = 3e-3
        weight_decay: float = 1.0
        half_precision: bool = True
        size: int = 160
        margin: float = 0.3
        negatives: int = 3
        pixels: Literal["attend", "plain", "off"] = "attend"
        words: Literal["attend", "plain", "off"] = "attend"
        fusion: Literal["attend", "late", "bilinear"] = "attend"

    def __init__(self, data: ClickData | Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self._first_stage = data.base.view.pipeline if isinstance(data, ClickData) else Pipeline()
        self.items = data.items(self.wiring())
        texts = data.texts if isinstance(data, ClickData) else data.captions
        keywords = self.items.keywords[1:] if len(self.items.keywords) > 2 else texts
        self.attention = Attention(self.items.images, texts, keywords, settings.size).to(texts.device)
        self.attention.start_from_zero_shot(aligned=data.aligned, regions=settings.pixels == "attend")
        self.late = nn.Parameter(torch.full((2,), 0.5))
        self.bilinear = (
            nn.Bilinear(settings.size, settings.size, settings.size) if settings.fusion == "bilinear" else None
        )

    @classmethod
    def needs_regions(cls, settings: Any) -> bool:
        """Say whether regions must be stored first."""
        return bool(settings.pixels == "attend")

    def wiring(self) -> PipelineConfig:
        """Keep the first stage's weights, and say what the scorer reads."""
        source = "own" if isinstance(self.data, ClickData) else "suggested"
        keywords = None if self.settings.words == "off" else source
        return replace(
            self._first_stage.wiring, keywords=keywords, regions=self.settings.pixels == "attend", attends=True
        )

    def inherited(self) -> dict[str, Any]:
        """Return the first stage."""
        return self._first_stage.only(*PROJECTOR, *ADAPTER)

    def examples(self, graph: str, rows: Tensor) -> tuple[Tensor, ...]:
        """Return real inputs of a graph."""
        return self.items[rows % len(self.items.images)] if graph == "item_state" else super().examples(graph, rows)

    def item_state(self, images: Tensor, regions: Tensor, keywords: Tensor) -> Tensor:
        """Project an item."""
        return self.attention.item_state(images, regions, keywords)

    def query_state(self, texts: Tensor) -> Tensor:
        """Project a query."""
        return self.attention.query_state(texts)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the scores (q, n), and the weights of the modalities, the keywords and the regions."""
        settings, attention = self.settings, self.attention
        v, region_map = attention.pixels(queries, items, attend=settings.pixels == "attend")
        k, keyword_weights = attention.words(queries, items, attend=settings.words == "attend")
        has_words = attention.has_words(items) * (settings.words != "off")
        available = torch.stack([torch.full_like(has_words, settings.pixels != "off"), has_words], dim=1)
        x, shares = attention.mix(queries, [v, k], available)
        if settings.fusion == "late":
            shares = (self.late * available).expand_as(shares)
            return (
                (shares * torch.stack([attention.cosine(queries, side) for side in (v, k)], dim=2)).sum(dim=2),
                shares,
                keyword_weights,
                region_map,
            )
        if self.bilinear:  # neither side depends on the query, so one row serves all
            x = torch.einsum("ni,oij,nj->no", unit(v[0]), self.bilinear.weight, unit(k[0]))[None] + self.bilinear.bias
        return attention.cosine(queries, x), shares, keyword_weights, region_map

    def epoch(self) -> Iterator[Losses]:
        """Visit each row several times, since a visit draws only one of its clicks or captions."""
        for _ in range(_PASSES):
            yield from super().epoch()
        self._schedule.step()

    def optimiser(self) -> torch.optim.Optimizer:
        """Return Adam, with a rate that falls over the epochs."""
        self._schedule = torch.optim.lr_scheduler.LinearLR(adam := super().optimiser(), 1, 0.05, self.settings.epochs)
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

    Averaging over them all gives the loss that t drawn negatives have in expectation, with far less noise. Each
    query also brings two results that were shown but passed over.
    """
    items, clicks, exposure, appeal = data.logged(rows, 0)
    clicked = torch.multinomial(clicks * appeal.clamp(max=1) ** 2, 1)[:, 0]
    passed_over = torch.multinomial((clicks == 0) * exposure + 1e-6, 2, replacement=True).flatten()
    needed, places = torch.cat([clicked, passed_over]).unique(return_inverse=True)
    scores = score(data.texts[rows], items[needed]).float()
    weights = (clicks[:, needed] == 0) * torch.where(exposure[:, needed] > 0, _PASSED_OVER, 1.0)
    hinges = (settings.margin - scores.gather(1, places[: len(rows), None]) + scores).relu() * weights
    return torch.as_tensor(settings.negatives * (hinges.sum(dim=1) / weights.sum(dim=1).clamp(min=1)).mean())
