"""Split, train, evaluate and compare several methods on one data set. Nothing is saved or activated."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.collection import Collection
from crosslens.encoders.choice import EncoderSlot, choose_spec
from crosslens.errors import ModelError, SourceError
from crosslens.evaluation.metrics import STANDARD, Scores
from crosslens.evaluation.results import CURVES, Results, Run
from crosslens.models.pipeline import ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.progress import Progress, silent
from crosslens.protocols import splits
from crosslens.protocols.dataset import Dataset
from crosslens.protocols.evaluate import HONEST_COLUMNS
from crosslens.protocols.free_text import FreeTextCheck
from crosslens.protocols.from_collection import dataset_of
from crosslens.protocols.from_features import dataset_from_features
from crosslens.protocols.judged import MEASURES, judged_task
from crosslens.protocols.retrieval import Relevance, Task, task, text_side
from crosslens.sources.features import holds_features
from crosslens.training import lessons
from crosslens.training.export import exported
from crosslens.training.methods import recipe
from crosslens.training.selection import Contest
from crosslens.training.trainer import contest_for, store_regions

_MAPPED = 600


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """`source` is anything that `index` takes, or feature files. Images are encoded once, into `workspace`.

    With `resplit`, or where the source has no splits, each seed draws its own 80/10/10 split. `sweep` names one
    setting and the values to try. With `clicks`, methods learn from that log and are scored against `qrels`.
    """

    source: str | Path
    methods: Sequence[str]
    workspace: Path
    seeds: int = 3
    measure: str | None = None
    resplit: bool = False
    test_size: int | None = None
    train_size: int | None = None
    relevance: Relevance | None = None
    gallery: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    sweep: tuple[str, Sequence[Any]] | None = None
    clicks: Path | None = None
    queries: Path | None = None
    qrels: Path | None = None
    judged_only: bool = False
    index_options: Mapping[str, Any] = field(default_factory=dict)
    progress: Progress = silent

    def run(self) -> Results:
        """Return every run's measures and curves."""
        variants = self._variants()
        if not Path(self.source).exists():
            raise SourceError(f"There is no file or folder {self.source}. Check the path.")
        if bool(self.clicks) != bool(self.qrels):
            raise ModelError("A benchmark of clicks needs both --clicks and --qrels.")
        run_seed = self._on_clicks if self.clicks else self._on_pairs
        usual = "ndcg@10" if self.clicks else "map" if self._relevance == "label" else "hit@1"
        runs = [run for seed in range(self.seeds) for run in run_seed(variants, seed)]
        return Results(
            Path(self.source).name, runs, self.measure or usual, resplit=not self.clicks and self._draws_splits
        )

    @property
    def _relevance(self) -> Relevance:
        return self.relevance or ("label" if self._data.labelled.any() else "pair")

    @property
    def _draws_splits(self) -> bool:
        return bool(self.test_size) or self.resplit or not {"train", "test"} <= set(self._data.splits)

    def _measures(self, usual: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*usual, *CURVES, self.measure or "map"]))

    def _variants(self) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
        """Return each method with the settings that apply to it, once for each swept value."""
        swept, values = self.sweep or ("", [None])
        given = {*self.settings, swept} - {""}
        known = {
            name: given if name == "auto" else set() if name == ZERO_SHOT else set(recipe(name).defaults)
            for name in self.methods
        }
        if unused := given - set().union(*known.values()):
            raise ModelError(f"None of these methods has the setting {min(unused)!r}.")
        return [
            (name, {key: value for key, value in self.settings.items() if key in known[name]} | point, point)
            for name in self.methods
            for point in ([{swept: value} for value in values] if swept in known[name] else [{}])
        ]

    @cached_property
    def _collection(self) -> Collection:
        identity = ascii((os.path.realpath(self.source), sorted(self.index_options.items()), self.clicks))
        collection = Collection(
            self.workspace / hashlib.sha256(identity.encode()).hexdigest()[:12], progress=self.progress
        )
        collection.index(self.source, **self.index_options)
        if self.clicks:
            collection.import_clicks(self.clicks)
        return collection

    @cached_property
    def _data(self) -> Dataset:
        if not holds_features(Path(self.source)):
            searchers = self._collection.searchers()
            return dataset_of(searchers.snapshot(), searchers.encoder, deal=False)
        options, slot = self.index_options, EncoderSlot(self.progress)
        spec = choose_spec(None, options.get("encoder"), options.get("preset"))
        return dataset_from_features(
            Path(self.source), options.get("images") and Path(options["images"]), lambda: slot.load(spec), self.progress
        )

    def _split(self, seed: int) -> Dataset:
        data = self._data
        labels = [[data.label_names[column] for column in np.flatnonzero(row).tolist()] for row in data.labels]
        if self.test_size:
            names = splits.by_counts(len(data), self.test_size, self.train_size, seed)
        elif self._draws_splits:
            names = splits.stratified(labels, [None] * len(data), (0.8, 0.1, 0.1), seed)
        else:
            names = [name or "train" for name in data.splits.tolist()]
        return replace(data, splits=np.array(splits.with_validation(labels, names, seed)))

    def _store_regions(self) -> None:
        if self._data.item_inputs:
            store_regions(self._collection.searchers(), self.progress)

    def _on_pairs(self, variants: list[tuple[str, dict[str, Any], dict[str, Any]]], seed: int) -> list[Run]:
        data, relevance = self._split(seed), self._relevance
        hashing = any(
            "bits" in given or (name not in ("auto", ZERO_SHOT) and recipe(name).hashes) for name, given, _ in variants
        )
        gallery = self.gallery or ("rest" if hashing and relevance == "label" else "split")
        lesson = lessons.from_pairs(
            data, "labels" if relevance == "label" else "captions", FreeTextCheck(data, None), gallery=gallery
        )
        contest = Contest(
            lesson,
            seed,
            self.progress,
            self._store_regions,
        )
        test, runs = task(data, "test", relevance, gallery=gallery), []
        for name, given, point in variants:
            pipeline, run = _trained(contest, name, given, point)
            results = test.run(pipeline, self._measures(STANDARD))
            runs.append(
                replace(
                    run,
                    scores=results,
                    **_pictures(test, pipeline, results) if seed == 0 and relevance == "label" else {},
                )
            )
        return runs

    def _on_clicks(self, variants: list[tuple[str, dict[str, Any], dict[str, Any]]], seed: int) -> list[Run]:
        assert self.qrels
        searchers = self._collection.searchers()
        test = judged_task(
            self._collection.database(), self.queries, self.qrels, judged_only=self.judged_only, mode=None
        )
        contest, runs = contest_for(searchers, "auto", "clicks", hashing=False, seed=seed, progress=self.progress), []
        for name, given, point in variants:
            pipeline, run = _trained(contest, name, given, point, export=True)
            searcher = searchers.over(Model(Manifest(name=name), pipeline), HONEST_COLUMNS)
            runs.append(replace(run, scores={"text_to_image": test.run(searcher, self._measures(MEASURES))}))
        return runs


def _trained(
    contest: Contest, name: str, given: dict[str, Any], point: dict[str, Any], *, export: bool = False
) -> tuple[Pipeline, Run]:
    run = Run(method=name, swept=point, seed=contest.seed)
    if name == ZERO_SHOT:
        return Pipeline(), run
    winner, tried = contest.winner(name, given)
    method = winner.fit.method
    run = replace(
        run,
        seconds=sum(one.seconds for one in tried),
        history=dict(winner.fit.history),
        settings={"method": winner.name} | asdict(method.settings) | method.notes,
    )
    return exported(method) if export else method.pipeline(), run


def _pictures(test: Task, pipeline: Pipeline, results: dict[str, Scores]) -> dict[str, Any]:
    """Return what the report draws besides curves: AP by class, and vectors before and after."""
    queries, sample = test.queries, test.queries.sample(_MAPPED)
    asked = {"image_to_text": queries.labels, "text_to_image": text_side(queries, "label").labels}
    by_class = {
        name: float(np.concatenate([results[way].per_query["map"][asked[way][:, column]] for way in asked]).mean())
        for column, name in enumerate(queries.label_names)
        if queries.labels[:, column].any()
    }
    after = pipeline.project("image", sample.images), pipeline.project("text", sample.texts)
    return {
        "by_class": by_class,
        "classes": sample.labels.argmax(axis=1),
        "before": (sample.images, sample.texts),
        "after": after,
    }
