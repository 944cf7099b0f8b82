"""AMC's three attention networks. Shapes: q queries, n items, r regions, m keywords, d the embedding size.

VAN  v^q = (1/r) Σ_j M_j v′_j,      M = softmax_j(ReLU(W_qs q) · v′_j),   v′ = W_v v
LAN  k^q = softmax(a) K W_kl,       a = (qᵀW_ql) W_l (K W_kl)ᵀ
MTN  x^q = Σ_i p_i x_i,             p = softmax_i(cos(ReLU(W′_qm q), x_i))  over the modalities x_i
"""

import math

import torch
from torch import Tensor, nn

from crosslens.training.nn.layers import Principal, unit

_INPUTS = 192
_SPARE_SCALE = 0.05


class Attention(nn.Module):
    """Each side's work is done once, into a state, and only the attention itself is done for each pair."""

    def __init__(
        self, images: Tensor, queries: Tensor, keywords: Tensor, size: int, regions: int, keyword_count: int
    ) -> None:
        super().__init__()
        self.size, self.regions, self.keyword_count = size, regions, keyword_count
        self.images, self.queries, self.keywords = (
            Principal(side, max(_INPUTS, size // 2)) for side in (images, queries, keywords)
        )
        self.w_v, self.w_kl = (nn.Linear(side.size, size, bias=False) for side in (self.images, self.keywords))
        self.w_ql = nn.Linear(self.queries.size, size, bias=False)
        self.w_l = nn.Linear(size, size, bias=False)
        self.w_qs, self.w_qm, self.w_intent = (nn.Linear(self.queries.size, size) for _ in range(3))

    @torch.no_grad()
    def start_from_zero_shot(self, *, aligned: bool, attends: bool) -> None:
        """Project every side onto the queries' leading directions P. Random weights need far more clicks.

        The maps are [P, −P], so that the ReLU on the query loses nothing.
        """
        shared = self.queries.basis[:, : self.size // 2]
        sides = [(self.w_qm, self.queries, 1), (self.w_kl, self.keywords, 1)]
        if aligned:
            # The gain cancels VAN's 1/r, which would make the pixels negligible beside the keywords.
            sides.append((self.w_v, self.images, self.regions if attends else 1))
        for layer, side, gain in sides:
            weight = shared.T @ side.inverse
            weight *= gain / (weight * side.spreads).norm().clamp(min=1e-6)
            layer.weight *= _SPARE_SCALE  # at zero, a dimension that P does not fill would never get a gradient
            layer.weight[: 2 * len(weight)] = torch.cat([weight, -weight])
        self.w_qm.bias.zero_()

    def item_state(self, images: Tensor, regions: Tensor, keywords: Tensor) -> Tensor:
        """Return the projected whole image, regions and keywords, and which keywords are real, in one row."""
        views = self.w_v(self.images(torch.cat([images[:, None], regions], dim=1)))
        real = (keywords.abs().amax(dim=2) > 0).to(images.dtype)
        return torch.cat([views.flatten(1), self.w_kl(self.keywords(keywords)).flatten(1), real], dim=1)

    def query_state(self, texts: Tensor) -> Tensor:
        """Return the region kernel s, the keyword probe, the intent q′ and the embedding q^m, in one row."""
        q = self.queries(texts)
        return torch.cat(
            [self.w_qs(q).relu(), self.w_l(self.w_ql(q)), self.w_intent(q).relu(), self.w_qm(q).relu()], dim=1
        )

    def pixels(self, queries: Tensor, items: Tensor, *, attend: bool) -> tuple[Tensor, Tensor]:
        """Return v^q (q, n, d) and the region map (q, n, r). Without attention, v^q is the whole image's."""
        views = items[:, : (1 + self.regions) * self.size].unflatten(1, (1 + self.regions, self.size))
        logits = torch.einsum("qd,nrd->qnr", queries[:, : self.size], views[:, 1:])
        if not attend:
            return views[None, :, 0].expand(queries.shape[0], -1, -1), (0 * logits).softmax(dim=2)
        shares = logits.softmax(dim=2)
        return torch.einsum("qnr,nrd->qnd", shares, views[:, 1:]) / self.regions, shares

    def words(self, queries: Tensor, items: Tensor, *, attend: bool) -> tuple[Tensor, Tensor]:
        """Return k^q (q, n, d) and the keywords' weights (q, n, m). Without attention, they weigh the same."""
        keywords = items[:, (1 + self.regions) * self.size : -self.keyword_count].unflatten(
            1, (self.keyword_count, self.size)
        )
        real = items[:, -self.keyword_count :]
        logits = torch.einsum("qd,nmd->qnm", queries[:, self.size : 2 * self.size], keywords)
        if not attend:
            logits = 0 * logits
        shares = (logits + 1e4 * (real - 1)).softmax(dim=2) * real
        return torch.einsum("qnm,nmd->qnd", shares, keywords), shares

    def mix(self, queries: Tensor, modalities: list[Tensor], available: Tensor) -> tuple[Tensor, Tensor]:
        """Return x^q and the modalities' weights. `available` (n, modalities) is 0 for one that an item lacks."""
        intent = unit(queries[:, None, 2 * self.size : 3 * self.size])
        cosines = torch.stack([(intent * unit(modality)).sum(dim=2) for modality in modalities], dim=2)
        shares = cosines.exp() * available
        shares = shares / shares.sum(dim=2, keepdim=True).clamp(min=math.exp(-1))
        weighted = [shares[..., i, None] * modality for i, modality in enumerate(modalities)]
        return torch.stack(weighted).sum(dim=0), shares

    def has_words(self, items: Tensor) -> Tensor:
        """Return (n,), which is 1 for the items that have a keyword."""
        return items[:, -self.keyword_count]

    def cosine(self, queries: Tensor, x: Tensor) -> Tensor:
        """Return cos(q^m, x), shaped (q, n)."""
        return (unit(queries[:, None, 3 * self.size :]) * unit(x)).sum(dim=2)
