"""Ours, for clicks: each word of a query is a condition, and a wanted item meets them all.

    P(item meets word w) = σ(u_w · [pixels, caption, terms] + m_w · [the item has w] + b_w)
    score = first stage + strength · Σ_w log P

u_w starts as the word's zero-shot direction. Clicks on any query with that word correct it, so "ladies" and
"chappals" are learned apart and then work together. A sum of similarities cannot do that: there, matching one word
very well makes up for missing another. Clicks are modelled as Poisson, at a rate of examinations × Π_w P.
u_w also has a sparse weight for each common term and pair of terms, which is how "gents" comes to mean "men".
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crosslens.evaluation.significance import compare
from crosslens.models.pipeline import Graph, PipelineConfig
from crosslens.records import Integers
from crosslens.search.fusion import EXACT_BONUS
from crosslens.search.item_features import BUCKETS, term_number
from crosslens.search.scorer_inputs import Batch, gather
from crosslens.training.data.clicks import RANDOM_NEGATIVES, ClickData, with_unseen
from crosslens.training.data.pairs import tensor
from crosslens.training.loop import minimise
from crosslens.training.method import Method, Schedule
from crosslens.training.nn.layers import Principal
from crosslens.training.validator import Validator

_QUERY_INPUTS = ("text", "word_numbers")
_FEATURE_INPUTS = ("image", "mean_caption", "stem_buckets")
_ITEM_INPUTS = (*_FEATURE_INPUTS, "word_matches")
_VOCABULARY = 2048
_SAMPLE = 2048
_TERM_DIRECTIONS = 256
_COMMON_TERMS = 300
_ITEMS_PER_BLOCK = 512
# Click rates on a wanted item and on any other, relative to the log's mean rate.
_WANTED_RATE = 2.25
_STRAY_RATE = 0.03
_UNSEEN_EXAMINATIONS = 100
_SMOOTHING = 0.05  # of the absolute value, for L-BFGS


class _Block(NamedTuple):
    """Some queries, the distinct words in them, and the items that they are trained on. The last three are sparse."""

    query_has_word: Tensor
    words: Tensor
    items: Tensor
    matches: Tensor
    clicks: Tensor
    examinations: Tensor


class Facets(Method):
    """Needs clicks. A word that the log lacks is scored by the whole query's vector, and by whether items have it."""

    @dataclass(frozen=True, kw_only=True)
    class Settings(Schedule):
        """`decay` pulls each word to its zero-shot direction, and `sparsity` its single terms' weights to 0."""

        epochs: int = 0
        batch_size: int = 256
        iterations: int = 50
        decay: float = 6.0
        sparsity: float = 1.2
        strength: float = 8.0

    numbers: Tensor
    common_terms: Tensor
    directions: Tensor
    strength: Tensor

    def __init__(self, data: ClickData, settings: Settings) -> None:
        super().__init__(data, settings)
        self._first_stage = data.base_pipeline.first_stage()
        self._query_words = [data.features.query_words(query) for query in data.log.queries]
        counts = Counter(stem for words in self._query_words for stem in words)
        self._stems = ["", *(stem for stem, _ in counts.most_common(_VOCABULARY))]  # row 0 is any other word
        images, captions, buckets = self._feature_inputs(data.keys[:: 1 + len(data.keys) // _SAMPLE])
        bags = images.new_zeros(len(buckets), BUCKETS).scatter_add(1, buckets.long(), buckets.clamp(max=1))
        self.pixels = Principal(images)
        self.captions = Principal(captions)
        self.terms = Principal(bags, _TERM_DIRECTIONS)
        self.register_buffer("common_terms", 1 + bags[:, 1:].sum(dim=0).topk(_COMMON_TERMS).indices.float())
        spellings = {stem: word for words in self._query_words for stem, word in words.items()}
        word_vectors = data.encode([spellings.get(stem, "") for stem in self._stems])
        self.register_buffer("directions", self._zero_shot_directions(word_vectors))
        self.register_buffer("numbers", images.new_tensor([-1, *map(term_number, self._stems[1:])]))
        self.register_buffer("strength", images.new_tensor(settings.strength))
        # The four are the gains of the zero-shot pixel score, the caption score and the match, and the bias.
        self.gains = nn.Parameter(images.new_tensor([0.3, 0.3, 1.0, -1.0]))
        self.own_gains = nn.Parameter(images.new_zeros(len(self._stems), 4))
        width = self.pixels.size + self.captions.size + self.terms.size
        self.corrections = nn.Parameter(images.new_zeros(len(self._stems), width))
        self.term_weights = nn.Parameter(images.new_zeros(len(self._stems), _COMMON_TERMS))
        self._solve()

    def config(self) -> PipelineConfig:
        """Declare the scorer's inputs and outputs, and that its score is a correction."""
        return replace(
            self._first_stage.config,
            query_inputs=_QUERY_INPUTS,
            item_inputs=_ITEM_INPUTS,
            pair_outputs=("word_probabilities",),
            adds_to_first_stage=True,
        )

    def inherited(self) -> dict[str, Graph]:
        """Return the first stage."""
        return dict(self._first_stage.graphs)

    def examples(self, graph: str, rows: Tensor) -> tuple[Tensor, ...]:
        """Return real inputs of a graph."""
        data = self.data
        text = data.log.queries[0]
        if graph == "item_state":
            keys = data.keys[rows.numpy() % len(data.keys)]
            inputs = gather(_ITEM_INPUTS, data.base.view.items(keys, text))
        else:
            inputs = gather(_QUERY_INPUTS, Batch(data.texts[rows].cpu().numpy(), stored=data.features, query_text=text))
        return tuple(map(tensor, inputs))

    def _feature_inputs(self, keys: Integers) -> list[Tensor]:
        return [tensor(array) for array in gather(_FEATURE_INPUTS, self.data.base.view.items(keys))]

    def _zero_shot_directions(self, texts: Tensor) -> Tensor:
        """Return the directions that give each text's zero-shot z-scores, for pixels and for captions."""
        if self.data.aligned:
            pixels = self.pixels.z_direction(texts)
        else:
            pixels = texts.new_zeros(texts.shape[0], self.pixels.size)
        return torch.cat([pixels, self.captions.z_direction(texts)], dim=-1)

    def _item_features(self, images: Tensor, captions: Tensor, buckets: Tensor) -> Tensor:
        """Return [pixels, caption, terms], each along its principal directions, and which common terms there are."""
        terms = (self.terms.basis[buckets.long()] * buckets.clamp(max=1)[..., None]).sum(dim=1)
        centred_terms = terms - self.terms.centre @ self.terms.basis
        has_term = (buckets[..., None] == self.common_terms).float().amax(dim=1)
        return torch.cat([self.pixels(images), self.captions(captions), centred_terms, has_term], dim=1)

    def _conditions(self, words: Tensor, directions: Tensor) -> Tensor:
        """Return u_w, m_w and b_w in one row for each word."""
        gains = self.gains + self.own_gains[words] * self.gains.new_tensor([0.3, 0.3, 0.3, 5.0])
        pixels, captions = directions.split([self.pixels.size, self.captions.size], dim=-1)
        zero_shot = torch.cat([gains[..., :1] * pixels, gains[..., 1:2] * captions], dim=-1)
        u = 3 * self.corrections[words] + functional.pad(zero_shot, (0, self.terms.size))
        return torch.cat([u, self.term_weights[words], 3 * gains[..., 2:3], gains[..., 3:]], dim=-1)

    def item_state(self, images: Tensor, captions: Tensor, buckets: Tensor, matches: Tensor) -> Tensor:
        """Return what the conditions test."""
        return torch.cat([self._item_features(images, captions, buckets), matches], dim=1)

    def query_state(self, texts: Tensor, numbers: Tensor) -> Tensor:
        """Return each word's condition and weight. The fewer of its words the log had, the less a query is changed."""
        known, words = (numbers[..., None] == self.numbers).float().max(dim=2)
        directions = torch.where(
            known[..., None] > 0, self.directions[words], self._zero_shot_directions(texts)[:, None]
        )
        real = numbers.clamp(max=1)
        weights = self.strength * real * known.sum(dim=1, keepdim=True) / real.sum(dim=1, keepdim=True).clamp(min=1)
        return torch.cat([self._conditions(words, directions), weights[..., None]], dim=2)

    def pair(self, queries: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores (q, n), which never outweigh an exact match, and each word's P (q, n, words)."""
        size = self.corrections.shape[1] + _COMMON_TERMS
        logs = _log_probabilities(queries[..., :-1], items[:, :size], items[:, size:].T)
        scores = (queries[..., -1:] * logs).sum(dim=1)
        # Squashed and not clipped, so that the items which are surely unwanted keep an order.
        return scores / (1 - scores / (0.45 * EXACT_BONUS)), logs.exp().transpose(1, 2)

    def refine(self, validator: Validator) -> None:
        """Leave the first stage alone if held-out clicks show that these queries are not conjunctions."""
        with_conditions = validator.per_query(self.pipeline())
        if compare(validator.per_query(self._first_stage), with_conditions).high < 0:
            self.strength.zero_()
            self.notes["strength"] = 0.0

    def _block(self, rows: Tensor) -> _Block:
        data = self.data
        items, clicks, examinations, _ = data.batch(rows, random_negatives=RANDOM_NEGATIVES)
        query_words = [self._query_words[row] for row in rows.tolist()]
        present = set().union(*query_words)
        words = [number for number, stem in enumerate(self._stems) if stem in present]
        stems = [self._stems[word] for word in words]
        query_has_word = np.array([[stem in own for stem in stems] for own in query_words], np.float32)
        matches = data.features.stem_matches(stems, data.keys[items.cpu().numpy()]).T
        without_position = (examinations == 0) & (clicks > 0)
        examinations = torch.where(without_position, clicks.amax(dim=1, keepdim=True), examinations)
        return _Block(
            query_has_word=tensor(query_has_word),
            words=tensor(np.array(words, np.int64)),
            items=items,
            matches=tensor(matches).to_sparse(),
            clicks=clicks.to_sparse(),
            examinations=examinations.to_sparse(),
        )

    def _solve(self) -> None:
        blocks = [self._block(rows) for rows in self.batches()]
        keys = self.data.keys
        key_blocks = np.split(keys, range(_ITEMS_PER_BLOCK, len(keys), _ITEMS_PER_BLOCK))
        item_features = torch.cat([self._item_features(*self._feature_inputs(block)) for block in key_blocks])
        mean_rate = sum(block.clicks.sum() for block in blocks) / sum(block.examinations.sum() for block in blocks)

        def poisson_loss(block: _Block) -> Tensor:
            conditions = self._conditions(block.words, self.directions[block.words])
            by_word = _log_probabilities(conditions, item_features[block.items], block.matches.to_dense())
            wanted = (block.query_has_word @ by_word).exp()
            rate = mean_rate * (_STRAY_RATE + _WANTED_RATE * wanted)
            unseen_share = min(_UNSEEN_EXAMINATIONS / len(block.items), 0.3)
            expected_clicks = with_unseen(block.examinations.to_dense(), unseen_share) * rate
            observed = block.clicks.values() * rate[*block.clicks.indices()].log()
            return torch.as_tensor(expected_clicks.sum() - observed.sum())

        def parts() -> Iterator[Tensor]:
            yield self.settings.decay * (self.corrections.square().sum() + self.own_gains.square().sum()) / 100
            yield self.settings.sparsity * (self.term_weights.square() + _SMOOTHING**2).sqrt().sum() / 100
            for block in blocks:
                yield poisson_loss(block) / 100

        minimise(self, parts, self.settings.iterations)


def _log_probabilities(conditions: Tensor, item_features: Tensor, matches: Tensor) -> Tensor:
    """Return log P, shaped (..., words, items)."""
    logits = conditions[..., :-2] @ item_features.T + conditions[..., -2:-1] * matches + conditions[..., -1:]
    return -functional.softplus(-logits)
