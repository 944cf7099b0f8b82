"""Runs any model's scorer on the inputs that its config declares."""

from dataclasses import dataclass, replace

import numpy as np

from crosslens.models.pipeline import Pipeline
from crosslens.records import Floats
from crosslens.search.scorer_inputs import Batch, Need, gather, needs_of

_ITEMS_PER_BLOCK = 256  # an item's regions and keywords are 25 times the size of its vector


@dataclass(frozen=True)
class Scorer:
    """The last stage of `pipeline`, which may have none."""

    pipeline: Pipeline

    def applies(self, *, stored_images: bool, own_words: bool, query_text: bool) -> bool:
        """Say whether there is a scorer, and all of its inputs can be had.

        `stored_images` says that the images are a collection's items, `own_words` that their words may be read,
        and `query_text` that the query's words are known as well as its vector.
        """
        if not self.pipeline.scores_pairs:
            return False
        config = self.pipeline.config
        needs = needs_of(config.query_inputs + config.item_inputs)
        available = {Need.COLLECTION: stored_images, Need.OWN_WORDS: own_words, Need.QUERY_TEXT: query_text}
        return all(is_available for need, is_available in available.items() if need in needs)

    @property
    def caches_items(self) -> bool:
        """Whether there are item states that are the same for every query."""
        return self.pipeline.scores_pairs and Need.QUERY_TEXT not in needs_of(self.pipeline.config.item_inputs)

    def query_states(self, queries: Batch) -> Floats:
        """Run the `query_state` graph."""
        return self.pipeline.run("query_state", *gather(self.pipeline.config.query_inputs, queries))

    def item_states(self, items: Batch) -> Floats:
        """Run the `item_state` graph, a block at a time."""
        states = []
        for start in range(0, len(items.vectors), _ITEMS_PER_BLOCK):
            rows = slice(start, start + _ITEMS_PER_BLOCK)
            block = replace(items, vectors=items.vectors[rows], keys=items.keys[rows])
            states.append(self.pipeline.run("item_state", *gather(self.pipeline.config.item_inputs, block)))
        return np.concatenate(states)
