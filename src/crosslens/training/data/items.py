"""A scorer's declared inputs for all training items, as tensors."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from crosslens.search.scorer_inputs import Batch, Need, ScorerInput, scorer_input
from crosslens.training.data.pairs import tensor

_AT_ONCE = 256


class ItemTensors:
    """Indexing by rows gives the inputs called `names`, as search provides them. They are held in compact forms."""

    def __init__(self, names: Sequence[str], items: Batch) -> None:
        self.keyword_vectors: Tensor | None = None
        """The distinct keywords' vectors, if an input has keywords."""
        self._lookups = [self._lookup(scorer_input(name), items) for name in names]

    def __getitem__(self, rows: Tensor) -> tuple[Tensor, ...]:
        return tuple(lookup(rows) for lookup in self._lookups)

    def _lookup(self, source: ScorerInput, items: Batch) -> Callable[[Tensor], Tensor]:
        if source.keywords:
            embedded = items.features.embed_keywords(source.keywords(items), source.keyword_count)
            numbers = tensor(embedded[0])
            vectors = tensor(embedded[1])
            self.keyword_vectors = vectors[1:]
            return lambda rows: vectors[numbers[rows]]
        if source.needs is Need.NOTHING:  # cheap enough to compute for each batch
            return lambda rows: tensor(source.provide(Batch(items.vectors[rows.cpu().numpy()])))
        if source.needs & (Need.GRID | Need.CLUSTERS):  # large, and stored in 16 bits or fewer
            blocks = (slice(start, start + _AT_ONCE) for start in range(0, len(items.keys), _AT_ONCE))
            batches = (replace(items, vectors=items.vectors[block], keys=items.keys[block]) for block in blocks)
            values = torch.cat([tensor(source.provide(batch)).half() for batch in batches])
        else:
            values = tensor(source.provide(items))
        return lambda rows: values[rows].float()
