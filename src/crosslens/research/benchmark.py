"""Split, train, evaluate and compare several methods on one data set. Nothing is saved or activated."""

import hashlib
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.collection import Collection
from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import EncoderSlot, choose_spec
from crosslens.errors import ModelError, SourceError
from crosslens.evaluation import splits
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.evaluate import HONEST_COLUMNS
from crosslens.evaluation.free_text import FreeTextCheck
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.from_features import dataset_from_features
from crosslens.evaluation.judged import MEASURES, judged_task
from crosslens.evaluation.metrics import STANDARD, Scores
from crosslens.evaluation.retrieval import Relevance, Task, task, text_side
from crosslens.models.pipeline import ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.progress import Progress, silent
from crosslens.records import UNTUNED
from crosslens.research.results import CURVES, Results, Run
from crosslens.sources.features import holds_features
from crosslens.sources.places import may_exist, resolved
from crosslens.training import tasks
from crosslens.training.context import TrainingContext
from crosslens.training.export import exported
from crosslens.training.finetune.tuner import Tuner, has_text_cnn, teacher
from crosslens.training.methods import check_settings, recipe, wants_codes
from crosslens.training.selection import ModelSelector
from crosslens.training.settings import Finetuning, names_of

_MAPPED = 600
Variant = tuple[str, dict[str, Any], dict[str, Any]]
"""A method's name, its settings, and the one of them that is swept."""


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
        for name, given, _ in (variant for variant in variants if variant[0] != ZERO_SHOT):
            plan, settings = Finetuning.taken_from(given, name)
            check_settings(name, settings)
            if plan.finetune and self.clicks:
                raise ModelError("A benchmark of clicks cannot fine-tune. Use `train --finetune` and `evaluate`.")
        if not may_exist(str(self.source)):
            raise SourceError(f"There is no file or folder {self.source}. Check the path.")
        if bool(self.clicks) != bool(self.qrels):
            raise ModelError("A benchmark of clicks needs both --clicks and --qrels.")
        run_seed = self._on_clicks if self.clicks else self._on_pairs
        usual = "ndcg@10" if self.clicks else "map" if self._relevance == "label" else "hit@1"
        runs = [run for seed in range(self.seeds) for run in run_seed(variants, seed)]
        shutil.rmtree(self.workspace / "tuning", ignore_errors=True)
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

    def _variants(self) -> list[Variant]:
        """Return each method with the settings that apply to it, once for each swept value."""
        swept, values = self.sweep or ("", [None])
        given = {*self.settings, swept} - {""}
        known = {
            name: given
            if name == "auto"
            else set()
            if name == ZERO_SHOT
            else {*names_of(recipe(name).method.Settings), *names_of(Finetuning)}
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
        identity = ascii((resolved(self.source), sorted(self.index_options.items()), self.clicks))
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
        images = self.index_options.get("images")
        return dataset_from_features(Path(self.source), images and Path(images), self._encoder, self.progress)

    @cached_property
    def _encoder(self) -> Callable[[], Encoder]:
        if not holds_features(Path(self.source)):
            return self._collection.searchers().encoder
        slot, options = EncoderSlot(self.workspace, self.progress), self.index_options
        return cache(lambda: slot.load(choose_spec(None, options.get("encoder"), options.get("preset"))))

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
            self._collection.searchers().reencoder(UNTUNED).fill_in_regions()

    def _on_pairs(self, variants: list[Variant], seed: int) -> list[Run]:
        relevance, source = self._relevance, "labels" if self._relevance == "label" else "captions"
        hashing = any(wants_codes(name, given) for name, given, _ in variants)
        gallery = self.gallery or ("rest" if hashing and relevance == "label" else "split")
        frozen, runs = self._split(seed), []
        standard = FreeTextCheck(frozen, None)
        for name, given, point in variants:
            start, (plan, settings) = time.perf_counter(), Finetuning.taken_from(given, name)
            data = frozen if name == ZERO_SHOT else self._tuned(frozen, plan, name, settings, source, seed)
            lesson = tasks.from_pairs(data, source, FreeTextCheck(data, None, standard), gallery=gallery)
            pipeline, run = _trained(
                ModelSelector(lesson, seed, self.progress, self._store_regions), name, settings, point
            )
            if data is not frozen:
                run = replace(
                    run,
                    seconds=time.perf_counter() - start,
                    settings=run.settings | asdict(plan) | {"tuned_under": teacher(name, source)},
                )
            test = task(data, "test", relevance, gallery=gallery)
            results = test.run(pipeline, self._measures(STANDARD))
            pictures = _pictures(test, pipeline, results) if seed == 0 and relevance == "label" else {}
            runs.append(replace(run, scores=results, **pictures))
        return runs

    def _tuned(
        self, data: Dataset, plan: Finetuning, name: str, settings: dict[str, Any], source: str, seed: int
    ) -> Dataset:
        """Return the data as the encoder sees it after training with a method, if it is to train."""
        if not plan.finetune and not has_text_cnn(data, self._encoder):
            return data
        if not data.pixels and data.caption_texts is None:
            raise ModelError("Ready features cannot be fine-tuned. Give the images, or pass --finetune 0.")
        if data.item_inputs and name != "auto" and "clicks" in recipe(name).learns_from:
            raise ModelError(f"A benchmark cannot fine-tune under {name}. Use `train --finetune` and `evaluate`.")
        tuner = Tuner(self._encoder(), data, plan, self.workspace / "tuning", self.progress)
        tuner.tune(name, settings, source, seed)
        return replace(tuner.encoded(np.ones(len(data), bool)), item_inputs=None)

    def _on_clicks(self, variants: list[Variant], seed: int) -> list[Run]:
        assert self.qrels
        searchers = self._collection.searchers()
        if has_text_cnn(self._data, self._encoder):
            raise ModelError("A benchmark of clicks cannot train a sentence CNN. Use `train` and `evaluate`.")
        test = judged_task(
            self._collection.database(), self.queries, self.qrels, judged_only=self.judged_only, mode=None
        )
        contest, runs = TrainingContext(searchers, "auto", "clicks", False, seed, self.progress).contest(UNTUNED), []
        for name, given, point in variants:
            pipeline, run = _trained(contest, name, Finetuning.taken_from(given, name)[1], point, export=True)
            asked = test if pipeline.projects or searchers.spec().aligned else replace(test, mode="keyword")
            searcher = searchers.over(Model(Manifest(name=name), pipeline), HONEST_COLUMNS)
            runs.append(replace(run, scores={"text_to_image": asked.run(searcher, self._measures(MEASURES))}))
        return runs


def _trained(
    contest: ModelSelector, name: str, given: dict[str, Any], point: dict[str, Any], *, export: bool = False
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
