"""A learned similarity metric, after a Chinese patent on semantic similarity embedding.

Two towers give f (images) and g (texts), by default both (n, 256). A relation network scores their concatenation.

    L1 = ‖ŷ_f − y‖ + ‖ŷ_g − y‖,   L2 = ‖f − g‖,   L3 = w Σ_ij (σ(s_ij) − S_ij)² / n²
    L  = L1 + λ L2 + L3

The patent's formulas are lost: these are reconstructed from its prose and from DSCMR, and w is ours.
Ranking uses the logit s, because a saturated sigmoid makes ties.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from crosslens.errors import ModelError
from crosslens.models.pipeline import PROJECTOR
from crosslens.training.data.pairs import Pairs
from crosslens.training.method import Losses, Method, Schedule
from crosslens.training.nn.layers import distance, similar, tower, unit

_HIDDEN = 1024


class Relation(Method):
    """Needs labelled pairs. The cosine of f and g finds a shortlist, which the relation network orders."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """The three weights are 1, λ and w. `extra_layer` is the other reading of the patent's layer widths.

        Where the embeddings' widths differ, L2 and the cosine take the leading coordinates that both have.
        """

        half_precision: bool = True
        label_weight: float = 1.0
        invariance_weight: float = 0.1
        relation_weight: float = 0.1
        frobenius: bool = True
        shared_classifier: bool = False
        extra_layer: bool = False
        rank_by_cosine: bool = False
        image_width: int = 256
        text_width: int = 256

    end_to_end = True

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        image_width, text_width, classes = settings.image_width, settings.text_width, data.labels.shape[1]
        if settings.shared_classifier and image_width != text_width:
            raise ModelError("Embeddings of different widths cannot share a classifier. Leave one setting out.")
        self._common = slice(min(image_width, text_width))
        self.image_tower = tower(data.images, 1024, 1024, image_width, last=nn.ReLU())
        self.text_tower = tower(data.texts, 1024, 1024, text_width, last=nn.ReLU())
        self.image_classifier = nn.Linear(image_width, classes)
        self.text_classifier = self.image_classifier if settings.shared_classifier else nn.Linear(text_width, classes)
        # W [f; g] = W_a f + W_b g, so each half of the first layer runs once for each item, not for each pair.
        first = image_width + text_width if settings.extra_layer else _HIDDEN
        self.image_half = nn.Linear(image_width, first)
        self.text_half = nn.Linear(text_width, first, bias=False)
        middle = [nn.Linear(first, _HIDDEN), nn.ReLU()] if settings.extra_layer else []
        last = nn.Linear(_HIDDEN, 1)
        self.head = nn.Sequential(nn.ReLU(inplace=True), *middle, last)
        # Start at the share of similar pairs. From 0.5, training collapses to a constant output and stays there.
        similar_share = similar(data.labels[:1000], data.labels[:1000]).mean()
        last.bias.data.fill_(similar_share.logit(1e-3).item())

    def image(self, x: Tensor) -> Tensor:
        """Project images."""
        return unit(self.image_tower(x)[:, self._common])

    def text(self, x: Tensor) -> Tensor:
        """Project texts."""
        return unit(self.text_tower(x)[:, self._common])

    def item_state(self, x: Tensor) -> Any:
        """Return W_a f + b."""
        return self.image_half(self.image_tower(x))

    def query_state(self, x: Tensor) -> Any:
        """Return W_b g."""
        return self.text_half(self.text_tower(x))

    def pair(self, queries: Tensor, items: Tensor) -> Any:
        """Return the logits, shaped (queries, items)."""
        return self.head(queries[:, None] + items[None])[..., 0]

    def graphs(self) -> dict[str, Callable[..., Any]]:
        """Leave the relation network out of the ablation that ranks by cosine."""
        graphs = super().graphs()
        return {role: graphs[role] for role in PROJECTOR} if self.settings.rank_by_cosine else graphs

    def losses(self, rows: Tensor) -> Losses:
        """Return L1, λ L2 and L3."""
        settings = self.settings
        y = self.data.labels[rows]
        f = self.image_tower(self.data.images[rows])
        g = self.text_tower(self.data.texts[rows])
        l1 = sum(
            distance(predicted - y, frobenius=settings.frobenius)
            for predicted in (self.image_classifier(f), self.text_classifier(g))
        )
        l2 = distance(f[:, self._common] - g[:, self._common], frobenius=settings.frobenius)
        l3 = (self.pair(self.text_half(g), self.image_half(f)).float().sigmoid() - similar(y, y)).square().mean()
        return {
            "L1": settings.label_weight * l1,
            "L2": settings.invariance_weight * l2,
            "L3": settings.relation_weight * l3,
        }
