"""What a benchmark runs on: a source's items, encoded once, and their splits for each seed."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.collection import Collection
from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import EncoderSlot, choose_spec
from crosslens.engine import Engine
from crosslens.errors import ModelError, SourceError
from crosslens.evaluation import splits
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.from_features import dataset_from_features
from crosslens.progress import Progress
from crosslens.sources.features import Features, holds_features, read_features
from crosslens.sources.places import may_exist, resolved


@dataclass(frozen=True)
class Material:
    """`source` is anything that `index` takes, or feature files. Images are encoded into `workspace`."""

    source: str | Path
    workspace: Path
    index_options: Mapping[str, Any]
    arrays: Mapping[str, str]
    clicks: Path | None
    progress: Progress

    @cached_property
    def features(self) -> Features | None:
        """The arrays, if the source is feature files."""
        if not may_exist(str(self.source)):
            raise SourceError(f"There is no file or folder {self.source}. Check the path.")
        if holds_features(Path(self.source)):
            return read_features(Path(self.source), self.arrays)
        if self.arrays:
            raise SourceError(f"{self.source} has no feature files. Leave out --array.")
        return None

    @cached_property
    def engine(self) -> Engine:
        """The source as a collection."""
        identity = ascii((resolved(self.source), sorted(self.index_options.items()), self.clicks))
        folder = self.workspace / hashlib.sha256(identity.encode()).hexdigest()[:12]
        collection = Collection(folder, progress=self.progress)
        collection.index(self.source, **self.index_options)
        if self.clicks:
            collection.import_clicks(self.clicks)
        return Engine(collection.path, self.progress)

    @cached_property
    def encoder(self) -> Callable[[], Encoder]:
        """Loads the encoder."""
        if not self.features:
            return self.engine.searchers.encoder
        slot, options = EncoderSlot(self.workspace.joinpath, self.progress), self.index_options
        return cache(lambda: slot.load(choose_spec(None, options.get("encoder"), options.get("preset"))))

    @cached_property
    def data(self) -> Dataset:
        """All items, with the splits that the source gives."""
        if not self.features:
            return dataset_of(self.engine.searchers.snapshot(), self.encoder, assign_splits=False)
        folder = Path(self.index_options.get("images") or self.source)
        return dataset_from_features(self.features, folder, self.encoder, self.progress)

    @property
    def is_encoded(self) -> bool:
        """Whether any of the vectors come from an encoder, and not ready from files."""
        return bool(self.data.pixels) or self.data.caption_texts is not None or not self.features

    def description(self) -> str:
        """Name the arrays and the encoder."""
        parts = [f"the arrays {', '.join(self.features.used)}"] if self.features else []
        if self.is_encoded:
            parts.append(str(self.encoder().spec if self.features else self.engine.searchers.spec()))
        return ", through ".join(parts)

    def fingerprint(self) -> str:
        """Return a text that changes with the data."""
        data, digest = self.data, hashlib.sha256()
        for array in (data.images, data.captions, data.owners, data.labels, data.splits):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


@dataclass(frozen=True)
class Splitter:
    """Divides items as the options of `Benchmark` say."""

    data: Dataset
    resplit: bool
    test_size: int | None
    train_size: int | None

    @property
    def draws(self) -> bool:
        """Whether each seed has its own test items."""
        return bool(self.test_size) or self.resplit or not {"train", "test"} <= set(self.data.splits)

    def description(self) -> str:
        """Say how the items are divided."""
        if self.test_size:
            return "drawn by counts for each seed"
        start = "drawn 80/10/10 by class for each seed" if self.draws else "the source's own"
        if self.train_size:
            start += f", of whose training items each seed draws {self.train_size:,}"
        return start if self.draws or "val" in self.data.splits else f"{start}; each seed holds a tenth of train out"

    def split(self, seed: int) -> Dataset:
        """Return the items with one seed's splits."""
        data = self.data
        given = splits.kept_together([name or "train" for name in data.splits.tolist()], data.copies)

        def divide(rows: list[int]) -> list[str]:
            labels = [
                [data.label_names[column] for column in np.flatnonzero(data.labels[row]).tolist()] for row in rows
            ]
            if self.test_size:
                names = splits.by_counts(len(rows), self.test_size, self.train_size, seed)
            elif self.draws:
                names = self._thinned(splits.stratified(labels, [None] * len(rows), (0.8, 0.1, 0.1), seed), seed)
            else:
                names = self._thinned([given[row] or "train" for row in rows], seed)
            return splits.with_validation(labels, names, seed)

        names = np.array(splits.by_copies(data.copies, len(data), divide))
        return replace(data, splits=names, database=None if self.draws else data.database)

    def _thinned(self, names: list[str], seed: int) -> list[str]:
        """Leave `train_size` training items. The others are only in the gallery."""
        if not self.train_size:
            return names
        rows = [row for row, name in enumerate(names) if name == "train"]
        if self.train_size > len(rows):
            raise ModelError(f"There are only {len(rows):,} training items. Lower --train-size.")
        spare = set(np.random.default_rng(seed).permutation(rows)[self.train_size :].tolist())
        return ["extra" if row in spare else name for row, name in enumerate(names)]
