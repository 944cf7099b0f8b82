"""QDCMH: Liu, Xiong, Zhang, Liu and Zou, Quadruplet-Based Deep Cross-Modal Hashing, CIN 2021.

F (images) and G (texts) are (n, k), and d is squared distance. For an anchor q in one modality, and p, n1, n2
in the other:

    J_IT = mean of [d(F_q, G_p) − d(F_q, G_n1) + α1]₊ + [d(F_q, G_p) − d(G_n1, G_n2) + α2]₊,  J_TI likewise
    J    = J_IT + β J_TI + γ (‖B − F‖² + ‖B − G‖²) / 2nk,   B = sign(F + G)

The paper gives each term's role; the exact form is reconstructed, and the margins are chosen on validation
data. By default Adam replaces SGD, and quadruplets are drawn afresh each epoch.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from crosslens.encoders.base import SIDES, Side
from crosslens.errors import ModelError
from crosslens.training.data.pairs import Pairs
from crosslens.training.data.quadruplets import draw_quadruplets
from crosslens.training.method import Losses
from crosslens.training.methods.hashing import Alternating, Hashing


class Qdcmh(Alternating):
    """Needs labelled pairs, among which three items can be found that share no label."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Hashing.Settings):
        """α1 is `margin` × bits, and α2 is `second_margin` × α1."""

        margin: float = 0.75
        second_margin: float = 0.5
        second_hinge: bool = True
        beta: float = 1.0
        gamma: float = 2.0
        redraw: bool = True

    choices: ClassVar = {"margin": (0.6, 0.9), "second_margin": (0.0, 0.25)}

    def __init__(self, data: Pairs, settings: Settings) -> None:
        super().__init__(data, settings)
        self.quadruplets = self._draw()
        skipped = int((self.quadruplets["image"][:, 0] < 0).sum())
        if skipped == len(data):
            raise ModelError("Quadruplets need three classes that do not overlap. Add labels, or use --method dcmh.")
        self.notes["anchors_without_quadruplet"] = skipped

    def _draw(self) -> dict[Side, Tensor]:
        return {side: draw_quadruplets(self.data.labels) for side in SIDES}

    def steps(self) -> Iterator[Losses]:
        """Take the alternating steps, then draw new quadruplets."""
        yield from super().steps()
        if self.settings.redraw:
            self.quadruplets = self._draw()

    def losses(self, rows: Tensor) -> Losses:
        """Return J_IT, β J_TI and the quantisation term."""
        by_side = {side: self.outputs(side, rows) for side in SIDES}
        gaps = sum((self.codes[rows] - outputs).square().mean() for outputs in by_side.values())
        return {
            "J_IT": self._hinges(by_side["image"], self.quadruplets["image"][rows], "text"),
            "J_TI": self.settings.beta * self._hinges(by_side["text"], self.quadruplets["text"][rows], "image"),
            "quantisation": self.settings.gamma * gaps / 2,
        }

    def _hinges(self, anchors: Tensor, quadruplets: Tensor, other_side: Side) -> Tensor:
        valid = quadruplets[:, 0] >= 0
        q = anchors[valid]
        p, n1, n2 = self.outputs(other_side, quadruplets[valid, 1:]).unbind(1)
        margin = self.settings.margin * self.settings.bits
        second_margin = self.settings.second_margin * margin if self.settings.second_hinge else None
        return quadruplet_loss(q, p, n1, n2, margin=margin, second_margin=second_margin)


def quadruplet_loss(
    q: Tensor, p: Tensor, n1: Tensor, n2: Tensor, *, margin: float, second_margin: float | None
) -> Tensor:
    """Return J_IT or J_TI, for outputs shaped (n, k). With no `second_margin`, it is the triplet loss."""
    positive = (q - p).square().sum(dim=1)
    loss = (positive - (q - n1).square().sum(dim=1) + margin).relu()
    if second_margin is not None:
        loss = loss + (positive - (n1 - n2).square().sum(dim=1) + second_margin).relu()
    return loss.sum() / max(len(loss), 1)


class Triplet(Qdcmh):
    """The same without the second hinge."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Qdcmh.Settings):
        """As QDCMH's."""

        second_hinge: bool = False

    choices: ClassVar = {"margin": (0.6, 0.9)}
