"""Ours, for clicks: start from the default search, and learn only what the log shows to be wrong with it.

    score = z(pixels · (q + A q)) + w_c z(caption · (q + B q)) + w_k BM25  [+ AMC's attention]

A and B start at zero, and act between the principal directions of the queries and of the items. A linear map of
the items equals one of the query, so no item is projected again. The loss is a softmax over each query's results,
weighted by their examinations, and other items. Its targets are the clicks, so position bias cancels.
"""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import PROJECTOR, Graph, PipelineConfig, Weights
from crosslens.search.fusion import combine
from crosslens.training.data.clicks import RANDOM_NEGATIVES, ClickData, with_unseen
from crosslens.training.loop import minimise
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.methods.amc import Amc
from crosslens.training.nn.layers import Principal
from crosslens.training.validator import Validator

_MAX_SHRINKS = 8
_SHRINK = 0.7


def click_softmax_loss(logits: Tensor, clicks: Tensor, examinations: Tensor, unseen: float) -> Tensor:
    """Model clicks as examinations × exp(logit). An item that was not shown gets `unseen` of the query's mean."""
    examinations = torch.where((examinations == 0) & (clicks > 0), 1.0, examinations)
    log_probabilities = (logits + with_unseen(examinations, unseen).log()).log_softmax(dim=1)
    total = clicks.sum(dim=1)
    return (-(clicks * log_probabilities).sum(dim=1) / total.sqrt()).sum() / total.sqrt().sum()


def _scaled_basis(sample: Tensor, queries: Tensor) -> Tensor:
    """Z-scores divide by the spread. Multiplying by it here lets one decay suit both A and B."""
    spread = (queries[:256] @ sample.T).std(dim=1, correction=0).mean()
    return 10 * Principal(sample).basis * spread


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
        pixel_sample = data.pixel_index.standardiser.sample
        caption_sample = data.caption_index.standardiser.sample
        if not len(caption_sample):  # B then has no effect, but still needs a shape
            caption_sample = data.texts
        self.register_buffer("pixel_basis", _scaled_basis(pixel_sample, data.projected_texts))
        self.register_buffer("caption_basis", _scaled_basis(caption_sample, data.texts))
        self.a, self.b = (
            nn.Parameter(data.texts.new_zeros(self.queries.size, basis.shape[1]))
            for basis in (self.pixel_basis, self.caption_basis)
        )
        self.log_weights = nn.Parameter(data.texts.new_tensor(astuple(Weights())).log())
        self.sharpness = nn.Parameter(data.texts.new_zeros(()))
        self._solve()

    def config(self) -> PipelineConfig:
        """Give the learned fusion weights."""
        return PipelineConfig(weights=Weights(*self.log_weights.exp().tolist()))

    def inherited(self) -> dict[str, Graph]:
        """Return the projector that was learned from labels, if any."""
        return dict(self.data.base_pipeline.only(*PROJECTOR))

    def adapt(self, texts: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries for pixels and for captions."""
        # Dividing by the weights that will multiply them keeps those from undoing the decay on A and B.
        coordinates = self.queries(texts) / self.sharpness.exp()
        for_captions = coordinates @ self.b @ self.caption_basis.T / self.log_weights[0].exp()
        return projected + coordinates @ self.a @ self.pixel_basis.T, texts + for_captions

    def refine(self, validator: Validator) -> None:
        """Shrink A and B until free-text search has no regression."""
        for _ in range(_MAX_SHRINKS):
            if not validator.regression(self.pipeline()):
                return
            self.a.data *= _SHRINK
            self.b.data *= _SHRINK

    def _solve(self) -> None:
        data = self.data
        settings = self.settings
        blocks = []
        for rows in self.batches():
            items, clicks, examinations, _ = data.batch(rows, random_negatives=RANDOM_NEGATIVES)
            blocks.append(
                (rows, items, clicks.to_sparse(), examinations.to_sparse(), data.untrained_signals(rows, items))
            )
        start = self.log_weights.detach().clone()

        def parts() -> Iterator[Tensor]:
            maps = self.a.square().sum() + self.b.square().sum()
            yield settings.decay * (maps + (self.log_weights - start).square().sum()) / len(data)
            for rows, items, clicks, examinations, untrained in blocks:
                for_pixels, for_captions = self.adapt(data.texts[rows], data.projected_texts[rows])
                weights = Weights(*self.log_weights.exp())
                scores = data.first_stage(
                    rows, items, for_pixels=for_pixels, for_captions=for_captions, weights=weights, untrained=untrained
                )
                logits = self.sharpness.exp() * scores
                loss = click_softmax_loss(logits, clicks.to_dense(), examinations.to_dense(), settings.unseen)
                yield loss / len(blocks)

        minimise(self, parts, settings.iterations)


class Attentive(Amc):
    """Ours: AMC's score, starting with no weight, added to the adapted first stage's."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Amc.Settings):
        """The pixels are attended to only if the grid is stored already."""

        epochs: int = 3
        batch_size: int = 32
        learning_rate: float = 1e-3
        weight_decay: float = 0.0
        half_precision: bool = False
        size: int = 48
        unseen: float = 0.3

    def __init__(self, data: ClickData, settings: Settings) -> None:
        if settings.regions == "grid" and not data.base.snapshot.vectors.width("grid"):
            settings = replace(settings, pixels="plain")
        super().__init__(data, settings)
        self.gain = nn.Parameter(torch.zeros(()))
        self.sharpness = nn.Parameter(torch.zeros(()))

    @classmethod
    def required_inputs(cls, settings: Any) -> tuple[str, ...]:
        """Require none, so that the collection is never encoded again."""
        return ()

    @classmethod
    def choices_for(cls, data: Any, settings: Any) -> dict[str, tuple[Any, ...]]:
        """Leave the kind of region to the user."""
        return {}

    def config(self) -> PipelineConfig:
        """Say that the score is a correction."""
        return replace(super().config(), adds_to_first_stage=True)

    def epoch(self) -> Iterator[Losses]:
        """Visit each query once: a visit uses all of its clicks."""
        return Method.epoch(self)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Scale AMC's score."""
        scores, shares, keyword_weights, region_map = super().pair(queries, items)
        return 50 * self.gain * scores, shares, keyword_weights, region_map

    def losses(self, rows: Tensor) -> Losses:
        """Return the click loss."""
        data = self.data
        batch = data.batch(rows)
        scores = combine(data.base_scores(rows, batch.items), self.scores(data.texts[rows], batch.items), adds=True)
        logits = (10 * self.sharpness).exp() * scores
        return {"clicks": click_softmax_loss(logits, batch.clicks, batch.examinations, self.settings.unseen)}
