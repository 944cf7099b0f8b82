"""What a scorer reads of an item besides its vector: its regions and its keywords."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crosslens.encoders.base import GRID, Encoder
from crosslens.index.snapshot import Snapshot
from crosslens.models.pipeline import PipelineConfig
from crosslens.models.tagging import Voters, own_keywords
from crosslens.records import Floats, Integers
from crosslens.store.items import read_items

KEYWORDS_PER_ITEM = 16
_MAX_VOTERS = 100_000


@dataclass
class ItemInputs:
    """`voter_keys` are the items whose words may be suggested for others."""

    snapshot: Snapshot
    encoder: Callable[[], Encoder]
    wiring: PipelineConfig
    voter_keys: Integers

    @cached_property
    def voters(self) -> Voters:
        """The voters that are still present."""
        keys = np.flatnonzero(self.snapshot.mask(self.voter_keys) & self.snapshot.present)
        keys = keys[:: 1 + len(keys) // _MAX_VOTERS]
        return Voters(keys, self.snapshot.images.rows(keys), self._own(keys))

    def _own(self, keys: Integers) -> list[list[str]]:
        items = read_items(self.snapshot.database, keys.tolist())
        return [own_keywords(items[key]) if key in items else [] for key in keys.tolist()]

    def keywords(self, keys: Integers) -> list[list[str]]:
        """Return the words that the scorer sees for each item."""
        if self.wiring.keywords == "suggested":
            voted = self.voters.suggest(keys, self.snapshot.images.rows(keys), KEYWORDS_PER_ITEM)
            return [[word for word, _ in words] for words in voted]
        return [own[:KEYWORDS_PER_ITEM] for own in self._own(keys)] if self.wiring.keywords else [[] for _ in keys]

    def keyword_table(self, keys: Integers) -> tuple[Integers, Floats]:
        """Return each item's places in a table of keyword vectors, and the table. Row 0 is zero, for padding."""
        lists = self.keywords(keys)
        rows = {word: row for row, word in enumerate(dict.fromkeys(word for own in lists for word in own), 1)}
        places = np.zeros((len(keys), KEYWORDS_PER_ITEM), np.int64)
        for line, own in zip(places, lists, strict=True):
            line[: len(own)] = [rows[word] for word in own]
        table = self.snapshot.vectors.of_words(list(rows), lambda words: self.encoder().encode_texts(words))
        return places, np.pad(table, ((1, 0), (0, 0)))

    def regions(self, keys: Integers) -> Floats:
        """Return (items, 9, width). An item with no stored regions has its whole vector in every cell."""
        cells = self.snapshot.images.rows(keys)[:, None].repeat(GRID**2, axis=1)
        if self.wiring.regions:
            stored, has = self.snapshot.vectors.regions_of(keys)
            cells[has > 0] = stored[has > 0].reshape(-1, *cells.shape[1:])
        return cells

    def states(self, item_state: Callable[..., Floats], keys: Integers) -> Floats:
        """Run a scorer's item graph, a few items at a time because the inputs are large."""
        states = []
        for block in np.split(keys, range(256, len(keys), 256)):
            inputs = [self.snapshot.images.rows(block)]
            if self.wiring.attends:
                places, table = self.keyword_table(block)
                inputs += [self.regions(block), table[places]]
            states.append(item_state(*inputs))
        return np.concatenate(states)
