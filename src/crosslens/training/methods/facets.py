"""Ours, for clicks: each word of a query is a condition, and a wanted item meets them all.

    P(item meets word w) = σ(u_w · [pixels, caption, terms] + m_w · [the item has w] + b_w)
    score = first stage + strength · Σ_w log P

u_w starts as the word's zero-shot direction. Clicks on any query with that word correct it, so "ladies" and
"chappals" are learned apart and then work together. A sum of similarities cannot do that: there, matching one word
very well makes up for missing another. Clicks are modelled as Poisson, at a rate of looks × Π_w P.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.evaluation.significance import compare
from crosslens.models.pipeline import ADAPTER, PROJECTOR, PipelineConfig
from crosslens.search.by_word import BUCKETS, WordInputs, number_of
from crosslens.search.plan import EXACT_BONUS
from crosslens.training.data.clicks import RANDOM_NEGATIVES, ClickData, with_unseen
from crosslens.training.data.pairs import tensor
from crosslens.training.loop import minimise
from crosslens.training.method import Method, Schedule, Validator
from crosslens.training.nn.layers import Principal

_VOCABULARY, _SAMPLE, _TERM_DIRECTIONS = 2048, 2048, 256
_BEST_RATE, _STRAY_RATE = 2.25, 0.03  # of clicks on a wanted item and on any other, over the log's mean rate
_UNSEEN_LOOKS = 100


class _Block(NamedTuple):
    """Some queries, the distinct words in them, and the items that they are judged on."""

    asks: Tensor
    words: Tensor
    items: Tensor
    matches: Tensor
    clicks: Tensor
    exposure: Tensor


class Facets(Method):
    """Needs clicks. A word that the log lacks is judged by the whole query's vector, and by whether items have it."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`decay` pulls each word to its zero-shot meaning."""

        epochs: int = 0
        batch_size: int = 256
        iterations: int = 50
        decay: float = 4.0
        strength: float = 5.0

    numbers: Tensor
    meanings: Tensor
    strength: Tensor

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(data, settings)
        self._inputs = WordInputs(data.base.snapshot, data.base.words)
        self._asked = [self._inputs.words(query) for query in data.log.queries]
        counts = Counter(stem for words in self._asked for stem in words)
        self._stems = ["", *(stem for stem, _ in counts.most_common(_VOCABULARY))]  # row 0 is any other word
        images, captions, buckets = map(tensor, self._inputs.items(data.keys[:: 1 + len(data.keys) // _SAMPLE]))
        bags = images.new_zeros(len(buckets), BUCKETS).scatter_add(1, buckets.long(), buckets.clamp(max=1))
        self.pixels, self.captions, self.terms = (
            Principal(images),
            Principal(captions),
            Principal(bags, _TERM_DIRECTIONS),
        )
        spellings = {stem: word for words in self._asked for stem, word in words.items()}
        self.register_buffer("meanings", self._meanings(data.encode([spellings.get(stem, "") for stem in self._stems])))
        self.register_buffer("numbers", images.new_tensor([-1, *map(number_of, self._stems[1:])]))
        self.register_buffer("strength", images.new_tensor(settings.strength))
        # The four are the gains of the zero-shot pixel score, the caption score and the match, and the bias.
        self.gains = nn.Parameter(images.new_tensor([0.3, 0.3, 1.0, -1.0]))
        self.own_gains = nn.Parameter(images.new_zeros(len(self._stems), 4))
        self.corrections = nn.Parameter(
            images.new_zeros(len(self._stems), self._traits(images, captions, buckets).shape[1])
        )
        self._solve()

    def wiring(self) -> PipelineConfig:
        """Say that the score is a correction, and reads words."""
        weights = self.data.base.view.pipeline.wiring.weights
        return PipelineConfig(weights=weights, keywords="own", by_word=True, adds_to_first_stage=True)

    def inherited(self) -> dict[str, Any]:
        """Return the first stage."""
        return dict(self.data.base.view.pipeline.only(*PROJECTOR, *ADAPTER))

    def examples(self, graph: str, rows: Tensor) -> tuple[Tensor, ...]:
        """Return real inputs of a graph."""
        keys = self.data.keys[rows.numpy() % len(self.data.keys)]
        numbers, items = self._inputs.for_graphs(self.data.log.queries[0], keys)
        if graph == "item_state":
            return tuple(map(tensor, items))
        return self.data.texts[rows], tensor(numbers).expand(len(rows), -1)

    def _meanings(self, texts: Tensor) -> Tensor:
        pixels = (
            self.pixels.z_direction(texts) if self.data.aligned else texts.new_zeros(texts.shape[0], self.pixels.size)
        )
        return torch.cat([pixels, self.captions.z_direction(texts)], dim=-1)

    def _traits(self, images: Tensor, captions: Tensor, buckets: Tensor) -> Tensor:
        terms = (self.terms.basis[buckets.long()] * buckets.clamp(max=1)[..., None]).sum(dim=1)
        return torch.cat(
            [self.pixels(images), self.captions(captions), terms - self.terms.centre @ self.terms.basis], 1
        )

    def _conditions(self, words: Tensor, meanings: Tensor) -> Tensor:
        """Return u_w, m_w and b_w in one row for each word."""
        gains = self.gains + self.own_gains[words] * self.gains.new_tensor([0.3, 0.3, 0.3, 5.0])
        pixels, captions = meanings.split([self.pixels.size, self.captions.size], dim=-1)
        zero_shot = torch.cat([gains[..., :1] * pixels, gains[..., 1:2] * captions], dim=-1)
        u = 3 * self.corrections[words] + functional.pad(zero_shot, (0, self.terms.size))
        return torch.cat([u, 3 * gains[..., 2:3], gains[..., 3:]], dim=-1)

    def item_state(self, images: Tensor, captions: Tensor, buckets: Tensor, matches: Tensor) -> Tensor:
        """Return what the conditions test."""
        return torch.cat([self._traits(images, captions, buckets), matches], dim=1)

    def query_state(self, texts: Tensor, numbers: Tensor) -> Tensor:
        """Return each word's condition and weight. The fewer of its words the log had, the less a query is changed."""
        known, words = (numbers[..., None] == self.numbers).float().max(dim=2)
        meanings = torch.where(known[..., None] > 0, self.meanings[words], self._meanings(texts)[:, None])
        real = numbers.clamp(max=1)
        weights = self.strength * real * known.sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True).clamp(min=1)
        return torch.cat([self._conditions(words, meanings), weights[..., None]], dim=2)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores (q, n), which never outweigh an exact match, and each word's P (q, n, words)."""
        size = self.corrections.shape[1]
        logs = _log_chances(queries[..., :-1], items[:, :size], items[:, size:].T)
        return (queries[..., -1:] * logs).sum(dim=1).clamp(min=-0.45 * EXACT_BONUS), logs.exp().transpose(1, 2)

    def refine(self, judge: Validator) -> None:
        """Leave the first stage alone if held-out clicks show that these queries are not conjunctions."""
        with_conditions = judge.per_query(self.pipeline())
        if compare(judge.per_query(self.data.base.view.pipeline), with_conditions).high < 0:
            self.notes["strength"] = self.strength.zero_().item()

    def _block(self, rows: Tensor) -> _Block:
        items, clicks, exposure, _ = self.data.logged(rows, RANDOM_NEGATIVES)
        asked = [self._asked[row] for row in rows.tolist()]
        present = set().union(*asked)
        words = [place for place, stem in enumerate(self._stems) if stem in present]
        stems = [self._stems[word] for word in words]
        asks = np.array([[stem in own for stem in stems] for own in asked], np.float32)
        matches = self._inputs.matches(stems, self.data.keys[items.cpu().numpy()]).T
        exposure = torch.where((exposure == 0) & (clicks > 0), clicks.amax(dim=1, keepdim=True), exposure)
        sparse = (one.to_sparse() for one in (tensor(matches), clicks, exposure))
        return _Block(tensor(asks), tensor(np.array(words, np.int64)), items, *sparse)

    def _solve(self) -> None:
        blocks, keys = list(map(self._block, self.batches())), self.data.keys
        parts = (self._inputs.items(part) for part in np.split(keys, range(512, len(keys), 512)))
        traits = torch.cat([self._traits(*map(tensor, part)) for part in parts])
        clicks, looks = (sum(getattr(block, name).sum() for block in blocks) for name in ("clicks", "exposure"))

        def loss(block: _Block) -> Tensor:
            conditions = self._conditions(block.words, self.meanings[block.words])
            wanted = (block.asks @ _log_chances(conditions, traits[block.items], block.matches.to_dense())).exp()
            rate = clicks / looks * (_STRAY_RATE + _BEST_RATE * wanted)
            exposure = with_unseen(block.exposure.to_dense(), min(_UNSEEN_LOOKS / len(block.items), 0.3))
            return torch.as_tensor(
                (exposure * rate).sum() - (block.clicks.values() * rate[*block.clicks.indices()].log()).sum()
            )

        def penalty() -> Tensor:
            return torch.as_tensor(
                self.settings.decay * (self.corrections.square().sum() + self.own_gains.square().sum())
            )

        minimise(self, lambda: (part / 100 for part in chain([penalty()], map(loss, blocks))), self.settings.iterations)


def _log_chances(conditions: Tensor, traits: Tensor, matches: Tensor) -> Tensor:
    """Return log P, shaped (..., words, items)."""
    logits = conditions[..., :-2] @ traits.T + conditions[..., -2:-1] * matches + conditions[..., -1:]
    return -functional.softplus(-logits)
