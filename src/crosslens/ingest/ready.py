"""Reads vectors that were encoded elsewhere."""

import itertools
from collections.abc import Sequence

import numpy as np

from crosslens.encoders.base import unit
from crosslens.ingest.reading import Reading
from crosslens.ingest.scan import Change, Content
from crosslens.records import Description, Skipped
from crosslens.sources.vectors import Shards
from crosslens.store.vectors import content_hash


class VectorReader:
    """Stands in for `FileReader` when a source holds vectors instead of images."""

    batch_size = 512

    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    def __call__(self, changes: Sequence[Change]) -> list[Reading]:
        """Fetch each change's row."""
        readings = []
        for shard, group in itertools.groupby(map(Reading, changes), lambda one: int(one.change.stamp.split()[0])):
            batch = list(group)
            images, texts = self._shards.rows(shard, [int(one.change.stamp.split()[1]) for one in batch])
            sound = np.asarray(np.isfinite(images).all(axis=1) & images.any(axis=1))
            images, texts = unit(np.nan_to_num(images)), None if texts is None else unit(np.nan_to_num(texts))
            for place, reading in enumerate(batch):
                if not sound[place]:
                    reading.problems.append(Skipped(reading.change.name, "its vector is zero or not finite"))
                    continue
                reading.views = images[place, None]
                reading.content = Content(None, content_hash(images[place].tobytes()), None, None, "{}")
                if texts is not None and len(captions := Description.loads(reading.change.words).captions) == 1:
                    reading.caption_vector = (content_hash(captions[0].encode()), texts[place])
            readings += batch
        return readings
