"""Split, train, evaluate and compare several methods on one data set. Nothing is saved or activated."""

import hashlib
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from crosslens.collection import Collection
from crosslens.encoders.base import Encoder
from crosslens.encoders.choice import EncoderSlot, choose_spec
from crosslens.engine import Engine
from crosslens.errors import ModelError, SourceError
from crosslens.evaluation import splits
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.free_text import FreeTextCheck
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.from_features import dataset_from_features
from crosslens.evaluation.judged import MEASURES, judged_task
from crosslens.evaluation.metrics import STANDARD, Scores
from crosslens.evaluation.retrieval import Relevance, RetrievalTask, retrieval_task, texts_of
from crosslens.evaluation.served import EVALUATED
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
from crosslens.training.finetune.tuner import Tuner, has_text_cnn, tuning_method
from crosslens.training.methods import check_settings, method_spec, wants_codes
from crosslens.training.selection import ModelSelector
from crosslens.training.settings import Finetuning, setting_names

_PLOTTED_ITEMS = 600


class Variant(NamedTuple):
    """One row of the results: a method, its settings, and the one of them that is swept."""

    name: str
    settings: dict[str, Any]
    swept: dict[str, Any]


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
        for name, given, _ in variants:
            if name == ZERO_SHOT:
                continue
            finetuning, settings = Finetuning.split_from(given, name)
            check_settings(name, settings)
            if finetuning.finetune and self.clicks:
                raise ModelError("A benchmark of clicks cannot fine-tune. Use `train --finetune` and `evaluate`.")
        if not may_exist(str(self.source)):
            raise SourceError(f"There is no file or folder {self.source}. Check the path.")
        if bool(self.clicks) != bool(self.qrels):
            raise ModelError("A benchmark of clicks needs both --clicks and --qrels.")
        run_seed = self._on_clicks if self.clicks else self._on_pairs
        main_measure = self.measure or self._default_measure
        runs = [run for seed in range(self.seeds) for run in run_seed(variants, seed)]
        if any("tuned_under" in run.settings for run in runs):  # else the activations there are another run's
            shutil.rmtree(self.workspace / "tuning", ignore_errors=True)
        return Results(Path(self.source).name, runs, main_measure, resplit=not self.clicks and self._draws_splits)

    @property
    def _default_measure(self) -> str:
        if self.clicks:
            return "ndcg@10"
        return "map" if self._relevance == "label" else "hit@1"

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
        known = {name: _settings_taken(name, given) for name in self.methods}
        if unused := given - set().union(*known.values()):
            raise ModelError(f"None of these methods has the setting {min(unused)!r}.")
        variants = []
        for name in self.methods:
            fixed = {key: value for key, value in self.settings.items() if key in known[name]}
            points = [{swept: value} for value in values] if swept in known[name] else [{}]
            variants += [Variant(name, fixed | point, point) for point in points]
        return variants

    @cached_property
    def _engine(self) -> Engine:
        identity = ascii((resolved(self.source), sorted(self.index_options.items()), self.clicks))
        collection = Collection(
            self.workspace / hashlib.sha256(identity.encode()).hexdigest()[:12], progress=self.progress
        )
        collection.index(self.source, **self.index_options)
        if self.clicks:
            collection.import_clicks(self.clicks)
        return Engine(collection.path, self.progress)

    @cached_property
    def _data(self) -> Dataset:
        if not holds_features(Path(self.source)):
            searchers = self._engine.searchers
            return dataset_of(searchers.snapshot(), searchers.encoder, assign_splits=False)
        images = self.index_options.get("images")
        return dataset_from_features(Path(self.source), images and Path(images), self._encoder, self.progress)

    @cached_property
    def _encoder(self) -> Callable[[], Encoder]:
        if not holds_features(Path(self.source)):
            return self._engine.searchers.encoder
        slot = EncoderSlot(self.workspace.joinpath, self.progress)
        options = self.index_options
        return cache(lambda: slot.load(choose_spec(None, options.get("encoder"), options.get("preset"))))

    def _split(self, seed: int) -> Dataset:
        data = self._data
        given = splits.kept_together([name or "train" for name in data.splits.tolist()], data.copies)

        def divide(rows: list[int]) -> list[str]:
            labels = [
                [data.label_names[column] for column in np.flatnonzero(data.labels[row]).tolist()] for row in rows
            ]
            if self.test_size:
                names = splits.by_counts(len(rows), self.test_size, self.train_size, seed)
            elif self._draws_splits:
                names = splits.stratified(labels, [None] * len(rows), (0.8, 0.1, 0.1), seed)
            else:
                names = [given[row] or "train" for row in rows]
            return splits.with_validation(labels, names, seed)

        return replace(data, splits=np.array(splits.by_copies(data.copies, len(data), divide)))

    def _store_grid(self) -> None:
        if self._data.item_features:
            self._engine.fill_in_grid(UNTUNED)

    def _on_pairs(self, variants: list[Variant], seed: int) -> list[Run]:
        relevance = self._relevance
        source = "labels" if relevance == "label" else "captions"
        hashing = any(wants_codes(name, given) for name, given, _ in variants)
        gallery = self.gallery or ("rest" if hashing and relevance == "label" else "split")
        frozen = self._split(seed)
        runs = []
        baseline = FreeTextCheck(frozen, None)
        for name, given, point in variants:
            start = time.perf_counter()
            finetuning, settings = Finetuning.split_from(given, name)
            data = frozen if name == ZERO_SHOT else self._tuned(frozen, finetuning, name, settings, source, seed)
            task = tasks.from_pairs(data, source, FreeTextCheck(data, None, baseline), gallery=gallery)
            selector = ModelSelector(task, seed, self.progress, self._store_grid)
            pipeline, run = _trained(selector, name, settings, point)
            if data is not frozen:
                run = replace(
                    run,
                    seconds=time.perf_counter() - start,
                    settings=run.settings | asdict(finetuning) | {"tuned_under": tuning_method(name, source)},
                )
            test = retrieval_task(data, "test", relevance, gallery=gallery)
            results = test.run(pipeline, self._measures(STANDARD))
            plots = _plot_data(test, pipeline, results) if seed == 0 and relevance == "label" else {}
            runs.append(replace(run, scores=results, **plots))
        return runs

    def _tuned(
        self, data: Dataset, finetuning: Finetuning, name: str, settings: dict[str, Any], source: str, seed: int
    ) -> Dataset:
        """Return the data with the vectors of an encoder tuned with a method, if the encoder is to be tuned."""
        if not finetuning.finetune and not has_text_cnn(data, self._encoder):
            return data
        if not data.pixels and data.caption_texts is None:
            raise ModelError("Ready features cannot be fine-tuned. Give the images, or pass --finetune 0.")
        if data.item_features and name != "auto" and "clicks" in method_spec(name).learns_from:
            raise ModelError(f"A benchmark cannot fine-tune under {name}. Use `train --finetune` and `evaluate`.")
        tuner = Tuner(self._encoder(), data, finetuning, self.workspace / "tuning", self.progress)
        tuner.tune(name, settings, source, seed)
        return replace(tuner.encoded(np.ones(len(data), bool)), item_features=None)

    def _on_clicks(self, variants: list[Variant], seed: int) -> list[Run]:
        assert self.qrels
        searchers = self._engine.searchers
        if has_text_cnn(self._data, self._encoder):
            raise ModelError("A benchmark of clicks cannot train a sentence CNN. Use `train` and `evaluate`.")
        test = judged_task(self._engine.store, self.queries, self.qrels, judged_only=self.judged_only, mode=None)
        context = TrainingContext(self._engine, "auto", "clicks", hashing=False, seed=seed)
        selector = context.selector(UNTUNED, "clicks")
        runs = []
        for name, given, point in variants:
            _, settings = Finetuning.split_from(given, name)
            pipeline, run = _trained(selector, name, settings, point, export=True)
            searcher = searchers.over(Model(Manifest(name=name), pipeline), EVALUATED)
            task = test if searcher.ranker.crosses_modalities else replace(test, mode="keyword")
            runs.append(replace(run, scores={"text_to_image": task.run(searcher, self._measures(MEASURES))}))
        return runs


def _settings_taken(method: str, given: set[str]) -> set[str]:
    """Return those of the `given` settings that apply to a method."""
    if method == "auto":
        return given
    if method == ZERO_SHOT:
        return set()
    return given & {*setting_names(method_spec(method).method.Settings), *setting_names(Finetuning)}


def _trained(
    selector: ModelSelector, name: str, given: dict[str, Any], point: dict[str, Any], *, export: bool = False
) -> tuple[Pipeline, Run]:
    run = Run(method=name, swept=point, seed=selector.seed)
    if name == ZERO_SHOT:
        return Pipeline(), run
    winner, tried = selector.select(name, given)
    method = winner.fit.method
    run = replace(
        run,
        seconds=sum(candidate.seconds for candidate in tried),
        history=dict(winner.fit.history),
        settings={"method": winner.name} | asdict(method.settings) | method.notes,
    )
    return exported(method) if export else method.pipeline(), run


def _plot_data(test: RetrievalTask, pipeline: Pipeline, results: dict[str, Scores]) -> dict[str, Any]:
    """Return what the report draws besides curves: AP by class, and vectors before and after."""
    queries = test.queries
    query_labels = {"image_to_text": queries.labels, "text_to_image": texts_of(queries, "label").labels}
    by_class = {}
    for column, name in enumerate(queries.label_names):
        if queries.labels[:, column].any():
            values = [
                results[direction].per_query["map"][labels[:, column]] for direction, labels in query_labels.items()
            ]
            by_class[name] = float(np.concatenate(values).mean())
    sample = queries.sample(_PLOTTED_ITEMS)
    after = (
        pipeline.project("image", sample.images, sample.scores_for(pipeline)),
        pipeline.project("text", sample.texts),
    )
    return {
        "by_class": by_class,
        "classes": sample.labels.argmax(axis=1),
        "before": (sample.images, sample.texts),
        "after": after,
    }
