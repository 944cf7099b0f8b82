"""Ours, for clicks: start from the default search, and learn only what the log shows to be wrong with it.

    score = z(pixels · (q + A q̃)) + w_c z(caption · (q + B q̃)) + w_k BM25  [+ AMC's attention]

q̃ is the standardised query, and A and B start at zero. A linear map of the items equals one of the query, so
no item is projected again. The loss is a softmax over each query's results, weighted by how much each was
looked at, and random items. Its targets are the clicks, so position bias cancels.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from crosslens.models.pipeline import PROJECTOR, Weights, Wiring
from crosslens.training.click_data import ClickData
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.methods.amc import Amc
from crosslens.training.pairs import Standardise

_STRANGERS = 256


def click_softmax_loss(logits: Tensor, clicks: Tensor, exposure: Tensor, unseen: float) -> Tensor:
    """Model clicks as exposure × exp(logit). An item that was not shown gets `unseen` of the query's mean exposure."""
    exposure = torch.where((exposure == 0) & (clicks > 0), 1.0, exposure)
    typical = exposure.sum(dim=1, keepdim=True) / (exposure > 0).sum(dim=1, keepdim=True)
    chances = (logits + torch.where(exposure > 0, exposure, unseen * typical).log()).log_softmax(dim=1)
    total = clicks.sum(dim=1)
    return (-(clicks * chances).sum(dim=1) / total.sqrt()).sum() / total.sqrt().sum()


class Adapter(Method):
    """Needs clicks. It changes the first stage, and costs nothing at search time but one small matrix product."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`unseen` is how surely an item that was never shown counts as unwanted."""

        epochs: int = 60
        patience: int = 6
        batch_size: int = 64
        learning_rate: float = 1e-2
        step: float = 3e-4
        decay: float = 1e-3
        unseen: float = 0.3

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(data, settings)
        self.standardise = Standardise(data.texts)
        self.for_pixels, self.for_captions = (
            nn.Linear(data.texts.shape[1], side.shape[1], bias=False) for side in (data.projected_texts, data.texts)
        )
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.log_weights = nn.Parameter(torch.tensor(list(asdict(Weights()).values())).log())
        self.sharpness = nn.Parameter(torch.zeros(()))

    def wiring(self) -> Wiring:
        """Give the learned fusion weights."""
        return Wiring(weights=Weights(**dict(zip(asdict(Weights()), self.log_weights.exp().tolist(), strict=True))))

    def inherited(self) -> dict[str, Any]:
        """Return the projector that was learned from labels, if any."""
        return dict(self.data.base.view.pipeline.only(*PROJECTOR))

    def adapt(self, texts: Tensor, projected: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries for pixels and for captions."""
        standard = self.settings.step * self.standardise(texts)
        return projected + self.for_pixels(standard), texts + self.for_captions(standard)

    def losses(self, rows: Tensor) -> Losses:
        """Return the click loss, and the pull back to the default search."""
        items, clicks, exposure, _ = self.data.logged(rows, _STRANGERS)
        queries = self.adapt(self.data.texts[rows], self.data.projected_texts[rows])
        logits = self.sharpness.exp() * self.data.fused(rows, items, queries, self.log_weights.exp())
        size = self.for_pixels.weight.square().mean() + self.for_captions.weight.square().mean()
        return {
            "clicks": click_softmax_loss(logits, clicks, exposure, self.settings.unseen),
            "size": self.settings.decay * size,
        }


class Attentive(Amc):
    """Ours: AMC's score, starting with no weight, added to the adapted first stage's."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Amc.Settings):
        """Regions are used only if they are stored already."""

        patience: int = 4
        batch_size: int = 64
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

    def wiring(self) -> Wiring:
        """Say that the score is a correction."""
        return replace(super().wiring(), adds_to_first_stage=True)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Scale AMC's score."""
        scores, shares, keyword_weights, region_map = super().pair(queries, items)
        return 50 * self.gain * scores, shares, keyword_weights, region_map

    def losses(self, rows: Tensor) -> Losses:
        """Return the click loss."""
        data, first = self.data, self.data.base.view.pipeline
        items, clicks, exposure, _ = data.logged(rows, 0)
        queries = [data.texts.new_tensor(query) for query in first.queries(data.texts[rows].cpu().numpy())]
        base = data.fused(rows, items, queries, data.texts.new_tensor(list(asdict(first.wiring.weights).values())))
        logits = (10 * self.sharpness).exp() * (base + self.scores(data.texts[rows], items))
        return {"clicks": click_softmax_loss(logits, clicks, exposure, self.settings.unseen)}
