"""A click log and its items as tensors, with the signals that the search will compute for them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from crosslens.evaluation.clicks import ClickLog
from crosslens.models.item_inputs import ItemInputs
from crosslens.models.pipeline import PipelineConfig, Weights
from crosslens.search.plan import caption_trust, fuse
from crosslens.search.searcher import Searcher
from crosslens.training.data.pairs import ItemTensors, tensor

RANDOM_NEGATIVES = 2048
"""How many items that no query has shown take part in training."""
_CAPTIONS_PER_ITEM = 5


class ClickData:
    """Row q is a query. Items are numbered by their place in `keys`: those in the log, and some that are not.

    `base` is the search that the new model builds on.
    """

    def __init__(self, log: ClickLog, base: Searcher) -> None:
        self.log, self.base, self.aligned = log, base, base.snapshot.vectors.spec.aligned
        snapshot = base.snapshot
        self.keys = np.union1d(log.items, snapshot.images.spread_keys(RANDOM_NEGATIVES))
        self.texts = self.encode(log.queries)
        self.projected_texts = tensor(base.view.pipeline.project("text", self.texts.cpu().numpy()))
        self._edges = np.searchsorted(log.rows, np.arange(len(log.queries) + 1))
        self._columns = np.searchsorted(self.keys, log.items)
        self.trust = caption_trust(snapshot)

    def __len__(self) -> int:
        return len(self.texts)

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Return the vectors of some texts, which are stored for the next training."""
        return tensor(self.base.snapshot.vectors.of_words(texts, self.base.encoder.load().encode_texts))

    def items(self, wiring: PipelineConfig) -> ItemTensors:
        """Return the items' regions and keywords."""
        return ItemTensors(ItemInputs(self.base.snapshot, self.base.encoder.load, wiring, self.keys), self.keys)

    def logged(self, queries: Tensor, strangers: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the items logged for some queries, with random others, and (query, item) matrices over them.

        The matrices are clicks, exposure and appeal, as `ClickLog` has them.
        """
        spans = [np.arange(self._edges[query], self._edges[query + 1]) for query in queries.tolist()]
        lines, rows = np.concatenate(spans), np.repeat(np.arange(len(spans)), [len(span) for span in spans])
        items = np.union1d(self._columns[lines], torch.randint(len(self.keys), (strangers,)).numpy())
        matrices = np.zeros((3, len(spans), len(items)), np.float32)
        matrices[:, rows, np.searchsorted(items, self._columns[lines])] = [
            values[lines] for values in (self.log.clicks, self.log.exposure, self.log.appeal)
        ]
        clicks, exposure, appeal = tensor(matrices)
        return tensor(items), clicks, exposure, appeal

    def fused(self, rows: Tensor, items: Tensor, queries: Sequence[Tensor], weights: Tensor, bm25: Tensor) -> Tensor:
        """Return the first stage's scores, with gradients for the two queries and for the `Weights`."""
        (vectors, sample), (places, captions, caption_sample) = self.pixels, self.captions
        pixels = _z_scores(queries[0], self.projected_texts[rows], vectors[items], sample)
        own = places[items]
        each = _z_scores(queries[1], self.texts[rows], captions[own.flatten()], caption_sample).unflatten(1, own.shape)
        closest, trust = each.masked_fill(own < 0, -1e4).amax(dim=2), self.trust * (own[:, 0] >= 0)
        terms = fuse(
            Weights(*weights),
            pixels,
            closest,
            bm25,
            trust,
        )
        return torch.stack(list(terms.values())).sum(dim=0)

    def bm25(self, queries: Tensor, items: Tensor) -> Tensor:
        """Return the keyword signal for each query and item."""
        keys = self.keys[items.cpu().numpy()]
        return tensor(
            np.stack([self.base.words.match(self.log.queries[query]).scores[keys] for query in queries.tolist()])
        )

    @cached_property
    def images(self) -> Tensor:
        """The items' untrained vectors."""
        return tensor(self.base.snapshot.images.rows(self.keys))

    @cached_property
    def pixels(self) -> tuple[Tensor, Tensor]:
        """The items as the base model projects them, and the sample that z-scores are taken over."""
        index = self.base.view.images
        return tensor(index.rows(self.keys)), tensor(index.sample)

    @cached_property
    def captions(self) -> tuple[Tensor, Tensor, Tensor]:
        """The items' first captions as places in a table, where −1 is none; the table; and the z-scores' sample."""
        snapshot = self.base.snapshot
        theirs, owners = snapshot.captions_of(self.keys)
        order = np.arange(len(owners)) - np.searchsorted(owners, owners)
        kept = order < _CAPTIONS_PER_ITEM
        places = np.full((len(self.keys), min(order.max(initial=0) + 1, _CAPTIONS_PER_ITEM)), -1)
        places[owners[kept], order[kept]] = np.arange(kept.sum())
        if not kept.any():
            return tensor(places), self.texts[:1], self.texts
        return tensor(places), tensor(snapshot.captions.rows(theirs[kept])), tensor(snapshot.captions.sample)


def with_unseen(exposure: Tensor, share: float) -> Tensor:
    """Count each item that a query never showed as passed over, with a share of that query's usual exposure."""
    usual = exposure.sum(dim=1, keepdim=True) / (exposure > 0).sum(dim=1, keepdim=True)
    return torch.where(exposure > 0, exposure, share * usual)


def _z_scores(queries: Tensor, unadapted: Tensor, vectors: Tensor, sample: Tensor) -> Tensor:
    spread = ((unadapted @ sample.T).var(dim=1, keepdim=True, correction=0) + 1e-6).sqrt()
    return queries @ (vectors - sample.mean(dim=0)).T / spread
