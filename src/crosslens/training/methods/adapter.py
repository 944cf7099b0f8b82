"""Ours, for clicks: start from the default search, and learn only what the log shows to be wrong with it.

    score = z(pixels · (q + A q)) + w_c z(caption · (q + B q)) + w_k BM25  [+ AMC's attention]

A and B start at zero, and act between the principal directions of the queries and of the items. A linear map of
the items equals one of the query, so no item is projected again. The loss is a softmax over each query's results,
weighted by how much each was looked at, and other items. Its targets are the clicks, so position bias cancels.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import PROJECTOR, PipelineConfig, Weights
from crosslens.training.data.clicks import RANDOM_NEGATIVES, ClickData, with_unseen
from crosslens.training.loop import minimise
from crosslens.training.method import Losses, Method, Schedule, Validator
from crosslens.training.methods.amc import Amc
from crosslens.training.nn.layers import Principal

_WEAKENINGS = 8


def click_softmax_loss(logits: Tensor, clicks: Tensor, exposure: Tensor, unseen: float) -> Tensor:
    """Model clicks as exposure × exp(logit). An item that was not shown gets `unseen` of the query's mean exposure."""
    exposure = with_unseen(torch.where((exposure == 0) & (clicks > 0), 1.0, exposure), unseen)
    chances = (logits + exposure.log()).log_softmax(dim=1)
    total = clicks.sum(dim=1)
    return (-(clicks * chances).sum(dim=1) / total.sqrt()).sum() / total.sqrt().sum()


class Adapter(Method):
    """Needs clicks. The loss is nearly convex, so L-BFGS solves it outright and no epoch has to be chosen."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`decay` pulls A and B to zero. `unseen` is how surely an item that was never shown counts as unwanted."""

        epochs: int = 0
        batch_size: int = 256
        iterations: int = 20
        decay: float = 16.0
        unseen: float = 0.3

    pixel_basis: Tensor
    caption_basis: Tensor

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(data, settings)
        self.queries = Principal(data.texts)
        # Items' scores are divided by their spread, which this undoes, so that one decay suits both maps.
        for name, queries, sample in (
            ("pixel", data.projected_texts, data.pixels[1]),
            ("caption", data.texts, data.captions[2]),
        ):
            self.register_buffer(
                f"{name}_basis",
                10 * Principal(sample).basis * (queries[:256] @ sample.T).std(dim=1, correction=0).mean(),
            )
        self.a, self.b = (
            nn.Parameter(data.texts.new_zeros(self.queries.size, basis.shape[1]))
            for basis in (self.pixel_basis, self.caption_basis)
        )
        self.log_weights = nn.Parameter(data.texts.new_tensor(astuple(Weights())).log())
        self.sharpness = nn.Parameter(data.texts.new_zeros(()))
        self._solve()

    def wiring(self) -> PipelineConfig:
        """Give the learned fusion weights."""
        return PipelineConfig(weights=Weights(*self.log_weights.exp().tolist()))

    def inherited(self) -> dict[str, Any]:
        """Return the projector that was learned from labels, if any."""
        return dict(self.data.base.view.pipeline.only(*PROJECTOR))

    def adapt(self, texts: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries for pixels and for captions."""
        # Dividing by the weights that will multiply them keeps those from undoing the decay on A and B.
        coordinates = self.queries(texts) / self.sharpness.exp()
        for_captions = coordinates @ self.b @ self.caption_basis.T / self.log_weights[0].exp()
        return projected + coordinates @ self.a @ self.pixel_basis.T, texts + for_captions

    def refine(self, judge: Validator) -> None:
        """Weaken the maps until queries unlike those in the log are no longer harmed."""
        for _ in range(_WEAKENINGS):
            if not judge.spoils(self.pipeline()):
                return
            self.a.data *= 0.7
            self.b.data *= 0.7

    def _solve(self) -> None:
        data, settings = self.data, self.settings
        blocks = []
        for rows in self.batches():
            items, clicks, exposure, _ = data.logged(rows, RANDOM_NEGATIVES)
            blocks.append((rows, items, clicks.to_sparse(), exposure.to_sparse(), data.bm25(rows, items)))
        start = self.log_weights.detach().clone()

        def parts() -> Iterator[Tensor]:
            maps = self.a.square().sum() + self.b.square().sum()
            yield settings.decay * (maps + (self.log_weights - start).square().sum()) / len(data)
            for rows, items, clicks, exposure, bm25 in blocks:
                queries = self.adapt(data.texts[rows], data.projected_texts[rows])
                logits = self.sharpness.exp() * data.fused(rows, items, queries, self.log_weights.exp(), bm25)
                yield click_softmax_loss(logits, clicks.to_dense(), exposure.to_dense(), settings.unseen) / len(blocks)

        minimise(self, parts, settings.iterations)


class Attentive(Amc):
    """Ours: AMC's score, starting with no weight, added to the adapted first stage's."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Amc.Settings):
        """Regions are used only if they are stored already."""

        epochs: int = 3
        batch_size: int = 32
        learning_rate: float = 1e-3
        weight_decay: float = 0.0
        half_precision: bool = False
        size: int = 48
        unseen: float = 0.3

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(
            data, settings if data.base.snapshot.vectors.width("regions") else replace(settings, pixels="plain")
        )
        self.gain, self.sharpness = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))

    @classmethod
    def needs_regions(cls, settings: Any) -> bool:
        """Never encode the collection again for `auto`."""
        return False

    def wiring(self) -> PipelineConfig:
        """Say that the score is a correction."""
        return replace(super().wiring(), adds_to_first_stage=True)

    def epoch(self) -> Iterator[Losses]:
        """Visit each query once: a visit uses all of its clicks."""
        return Method.epoch(self)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Scale AMC's score."""
        scores, shares, keyword_weights, region_map = super().pair(queries, items)
        return 50 * self.gain * scores, shares, keyword_weights, region_map

    def losses(self, rows: Tensor) -> Losses:
        """Return the click loss."""
        data, first = self.data, self.data.base.view.pipeline
        items, clicks, exposure, _ = data.logged(rows, 0)
        queries = [
            data.texts.new_tensor(query)
            for query in first.adapt(*(side[rows].cpu().numpy() for side in (data.texts, data.projected_texts)))
        ]
        base = data.fused(
            rows,
            items,
            queries,
            data.texts.new_tensor(astuple(first.wiring.weights)),
            data.bm25(rows, items),
        )
        logits = (10 * self.sharpness).exp() * (base + self.scores(data.texts[rows], items))
        return {"clicks": click_softmax_loss(logits, clicks, exposure, self.settings.unseen)}
