"""AMC: Chen, Bui, Fang, Wang and Nevatia, Attention guided Multi-modal Correlation Learning, CVPR 2017.

    score(q, x) = cos(q^m, x^q), with x^q from `training/attention.py`
    from clicks:    Σ_j [α − score(q, x⁺) + score(q, x⁻_j)]₊
    from captions:  Σ_k [α − score(q, x) + score(q_k, x)]₊ + [α − score(q, x) + score(q, x_k)]₊

Unlike the paper, queries and keywords are the encoder's dense vectors, regions are pooled from one pass
instead of nine crops, and x⁺ is drawn by its clicks instead of always being the most clicked.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import ADAPTER, PROJECTOR, Pipeline, Wiring
from crosslens.training.attention import Attention
from crosslens.training.click_data import ClickData
from crosslens.training.layers import unit
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.pairs import Pairs

_PASSED_OVER, _PASSES = 32, 4


class Amc(Method):
    """Reorders a shortlist. Learns from clicks with the items' own keywords, or from captions with suggested ones."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`pixels` and `words` are `attend`, `plain` or `off`; `fusion` is `attend`, `late` or `bilinear`."""

        epochs: int = 8
        patience: int = 3
        batch_size: int = 128
        learning_rate: float = 1e-3
        size: int = 80
        margin: float = 0.5
        negatives: int = 3
        pixels: str = "attend"
        words: str = "attend"
        fusion: str = "attend"

    def __init__(self, data: ClickData | Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self._first_stage = data.base.view.pipeline if isinstance(data, ClickData) else Pipeline()
        self.items = data.items(self.wiring())
        self.attention = Attention(
            self.items.images, data.texts if isinstance(data, ClickData) else data.captions, settings.size
        )
        self.late = nn.Parameter(torch.full((2,), 0.5))
        self.bilinear = (
            nn.Bilinear(settings.size, settings.size, settings.size) if settings.fusion == "bilinear" else None
        )

    @classmethod
    def needs_regions(cls, settings: Any) -> bool:
        """Say whether regions must be stored first."""
        return bool(settings.pixels == "attend")

    def wiring(self) -> Wiring:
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

    Averaging over them all gives the loss that t drawn negatives have in expectation, with far less noise. Some
    results that were shown but passed over join the batch.
    """
    items, _, exposure, appeal = data.logged(rows, 0)
    passed_over = torch.multinomial(((appeal == 0) * exposure).sum(dim=0) + 1e-9, _PASSED_OVER, replacement=True)
    needed, places = torch.cat([torch.multinomial(appeal, 1)[:, 0], passed_over]).unique(return_inverse=True)
    scores, unclicked = score(data.texts[rows], items[needed]), appeal[:, needed] == 0
    hinges = (settings.margin - scores.gather(1, places[: len(rows), None]) + scores).relu() * unclicked
    return torch.as_tensor(settings.negatives * (hinges.sum(dim=1) / unclicked.sum(dim=1).clamp(min=1)).mean())
