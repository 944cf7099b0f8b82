"""Split, train, evaluate and compare several methods on one data set. Nothing is saved or activated."""

import shutil
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from crosslens.encoders.base import unit
from crosslens.errors import ModelError
from crosslens.evaluation.dataset import Dataset
from crosslens.evaluation.free_text import FreeTextCheck
from crosslens.evaluation.judged import MEASURES, judged_task
from crosslens.evaluation.metrics import STANDARD, Scores, check_measure
from crosslens.evaluation.retrieval import GALLERIES, Relevance, RetrievalTask, retrieval_task, texts_of
from crosslens.evaluation.served import EVALUATED
from crosslens.models.pipeline import ZERO_SHOT, Pipeline
from crosslens.models.saved import Manifest, Model
from crosslens.progress import Progress, silent
from crosslens.records import UNTUNED
from crosslens.research.exports import export_results, export_vectors
from crosslens.research.label_noise import with_label_noise
from crosslens.research.material import Material, Splitter
from crosslens.research.protocol import Protocol
from crosslens.research.results import CURVES, Results, Run
from crosslens.research.saved_runs import SavedRuns
from crosslens.research.variants import Variant, variants_of
from crosslens.training import tasks
from crosslens.training.context import TrainingContext
from crosslens.training.export import exported
from crosslens.training.finetune.tuner import Tuner, has_text_cnn, tuning_method
from crosslens.training.loop import has_half_precision
from crosslens.training.method import Method
from crosslens.training.methods import PLUG_INS, method_spec, short_name, wants_codes
from crosslens.training.selection import ModelSelector
from crosslens.training.settings import Finetuning, setting_names

_PLOTTED_ITEMS = 600
_FOR_PAIRS = ("resplit", "test_size", "train_size", "relevance", "gallery", "refit", "label_noise")
Sweeps = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """The fields are the command's options, which docs/research.md describes.

    `source` is anything that `index` takes, or feature files. Images are encoded once, into `workspace`.
    `sweep` has the values to try of each of some settings, or is one setting and its values.
    `defaults` are a recipe's settings, which are left out where they cannot apply.
    """

    source: str | Path
    methods: Sequence[str | type[Method]]
    workspace: Path
    seeds: int = 3
    measure: str | None = None
    resplit: bool = False
    test_size: int | None = None
    train_size: int | None = None
    relevance: Relevance | None = None
    gallery: str | None = None
    refit: bool = False
    trials: int | None = None
    label_noise: float = 0.0
    settings: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    sweep: Sweeps | tuple[str, Sequence[Any]] | None = None
    arrays: Mapping[str, str] = field(default_factory=dict)
    export: Path | None = None
    clicks: Path | None = None
    queries: Path | None = None
    qrels: Path | None = None
    judged_only: bool = False
    index_options: Mapping[str, Any] = field(default_factory=dict)
    progress: Progress = silent

    def run(self) -> Results:
        """Return every run's measures and curves. Runs that a stopped benchmark had finished are not made again."""
        self._check()
        protocol = self._click_protocol() if self.clicks else self._pair_protocol()
        logs = [Path(path).read_bytes() for path in (self.queries, self.qrels) if path]
        clicks = self._material.engine.store.clicks.total() if self.clicks else 0
        shared = (protocol, self._material.fingerprint(), logs, clicks, self.measure, self._trials, self.export)
        saved, run_one = SavedRuns(Path(self.workspace), shared), self._on_clicks if self.clicks else self._on_pairs
        runs = [
            saved.get((variant, variant.code, seed), partial(run_one, variant, seed))
            for seed in range(self.seeds)
            for variant in self._variants
        ]
        if any("tuned_under" in run.settings for run in runs):  # else the activations there are another run's
            shutil.rmtree(Path(self.workspace, "tuning"), ignore_errors=True)
        results = Results(Path(self.source).name, runs, self.measure or self._default_measure, protocol)
        if self.export:
            export_results(results, Path(self.export))
        saved.forget()
        return results

    def _check(self) -> None:
        """Refuse what can be refused before anything is encoded."""
        variants = self._variants_with(self.defaults)
        check_measure(self.measure or "map")
        if bool(self.clicks) != bool(self.qrels):
            raise ModelError("A benchmark of clicks needs both --clicks and --qrels.")
        others = _FOR_PAIRS if self.clicks else ("queries", "judged_only")
        if unused := [name.replace("_", "-") for name in others if getattr(self, name)]:
            raise ModelError(f"--{unused[0]} {'does not go' if self.clicks else 'goes only'} with --clicks.")
        if self.clicks and any(Finetuning.split_from(one.settings, one.name)[0].finetune for one in variants):
            raise ModelError("A benchmark of clicks cannot fine-tune. Use `train --finetune` and `evaluate`.")
        if self.gallery not in (None, *GALLERIES) or not 0 <= self.label_noise <= 1:
            raise ModelError(f"The gallery is one of {', '.join(GALLERIES)}, and the label noise from 0 to 1.")
        if self.gallery == "fused" and not all(wants_codes(one.name, one.settings) for one in variants):
            raise ModelError("A fused gallery is for hashing methods alone. Leave the others out.")

    @cached_property
    def _material(self) -> Material:
        return Material(self.source, Path(self.workspace), self.index_options, self.arrays, self.clicks, self.progress)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self._material.data, self.resplit, self.test_size, self.train_size)

    def _variants_with(self, defaults: Mapping[str, Any]) -> list[Variant]:
        sweeps = dict([self.sweep]) if isinstance(self.sweep, tuple) else self.sweep or {}
        return variants_of([PLUG_INS.name_of(method) for method in self.methods], self.settings, sweeps, defaults)

    @cached_property
    def _unused_defaults(self) -> set[str]:
        return set() if self._material.is_encoded else self.defaults.keys() & setting_names(Finetuning)

    @cached_property
    def _variants(self) -> list[Variant]:
        return self._variants_with(
            {name: self.defaults[name] for name in self.defaults if name not in self._unused_defaults}
        )

    @property
    def _trials(self) -> int | None:
        """None leaves each method its own choices, where those come to one for all."""
        most = max(variant.own_trials for variant in self._variants)
        return self.trials or (most if most > 1 else None)

    @property
    def _default_measure(self) -> str:
        if self.clicks:
            return "ndcg@10"
        return "map" if self._relevance == "label" else "hit@1"

    @property
    def _relevance(self) -> Relevance:
        return self.relevance or ("label" if self._material.data.labelled.any() else "pair")

    @property
    def _gallery(self) -> str:
        """It follows the data or else the first method, so that adding a method changes no row."""
        first = self._variants[0]
        has_database = self._material.data.database is not None and not self._splitter.draws
        is_for_hashing = has_database or wants_codes(first.name, first.settings)
        return self.gallery or ("rest" if is_for_hashing and self._relevance == "label" else "split")

    def _measures(self, usual: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*usual, *CURVES, self.measure or "map"]))

    def _protocol(self, **parts: Any) -> Protocol:
        given = {name: value for name, value in self.defaults.items() if name not in self._unused_defaults}
        features, seeds = self._material.description(), list(range(self.seeds))
        return Protocol(seeds=seeds, settings=given | dict(self.settings), features=features, **parts)

    def _pair_protocol(self) -> Protocol:
        data, relevance, features = self._splitter.split(0), self._relevance, self._material.features
        if self.label_noise and relevance != "label":
            raise ModelError("Label noise needs label relevance. Leave out --label-noise.")
        test = retrieval_task(data, "test", relevance, gallery=self._gallery)
        is_usable = data.labelled if relevance == "label" else data.captioned
        counts, notes = Counter(data.splits[is_usable].tolist()), []
        if left_out := int((~is_usable).sum()):
            notes.append(f"{left_out:,} items have no {'label' if relevance == 'label' else 'text'}, and are left out.")
        if features and features.unused:
            notes.append(f"Arrays that are not used: {', '.join(features.unused)}.")
        if self._unused_defaults:
            notes.append("The features are ready, so the recipe's fine-tuning is left out.")
        if ZERO_SHOT in self.methods and not self._as_zero_shot(data).aligned:
            notes.append("Images and texts share no space, so zero-shot is the chance level.")
        return self._protocol(
            split=self._splitter.description(),
            sizes={name: counts[name] for name in ("train", "val", "test")} | {"in the gallery": len(test.gallery)},
            relevance=relevance,
            gallery=self._gallery,
            draws_splits=self._splitter.draws,
            refit=self.refit,
            label_noise=self.label_noise,
            notes=notes,
        )

    def _click_protocol(self) -> Protocol:
        store = self._material.engine.store
        return self._protocol(
            split="the log's queries train and validate, and the judged ones test",
            sizes={"items": store.items.count(), "clicks": store.clicks.total()},
            relevance="judgements",
            gallery="judged" if self.judged_only else "collection",
        )

    def _as_zero_shot(self, data: Dataset) -> Dataset:
        """Ready features of one width are compared by their cosines, whatever made them."""
        if self._material.is_encoded or data.images.shape[1] != data.captions.shape[1]:
            return data
        return replace(data, images=unit(data.images), captions=unit(data.captions), aligned=True)

    def _on_pairs(self, variant: Variant, seed: int) -> Run:
        start, relevance = time.perf_counter(), self._relevance
        data, run = self._splitter.split(seed), Run(method=short_name(variant.name), swept=variant.swept, seed=seed)
        if variant.name == ZERO_SHOT:
            data, pipeline = self._as_zero_shot(data), Pipeline()
        else:
            data, pipeline, run = self._fitted(variant, data, run)
            run = replace(run, seconds=time.perf_counter() - start)
        test = retrieval_task(data, "test", relevance, gallery=self._gallery)
        results = test.run(pipeline, self._measures(STANDARD))
        if self.export:
            export_vectors(run, test, pipeline, Path(self.export))
        plots = _plot_data(test, pipeline, results) if seed == 0 and relevance == "label" else {}
        return replace(run, scores=results, **plots)

    def _fitted(self, variant: Variant, clean: Dataset, run: Run) -> tuple[Dataset, Pipeline, Run]:
        """Train a method. Also return the data with its true labels, and with the vectors of any tuned encoder."""
        name, source = variant.name, "labels" if self._relevance == "label" else "captions"
        finetuning, settings = Finetuning.split_from(variant.settings, name)
        frozen = with_label_noise(clean, self.label_noise, run.seed) if self.label_noise else clean
        data = self._tuned(frozen, finetuning, name, settings, source, run.seed)
        regression = FreeTextCheck(data, None, FreeTextCheck(frozen, None))
        task = tasks.from_pairs(data, source, regression, gallery=self._gallery)
        selector = ModelSelector(task, run.seed, self.progress, self._store_grid, self._trials)
        everything = tasks.with_validation_items(task, data) if self.refit else None
        method, run = _trained(selector, name, settings, run, everything)
        if data is not frozen:
            run = replace(
                run, settings=run.settings | asdict(finetuning) | {"tuned_under": tuning_method(name, source)}
            )
        return replace(data, labels=clean.labels), method.pipeline(), run

    def _store_grid(self) -> None:
        if self._material.data.item_features:
            self._material.engine.fill_in_grid(UNTUNED)

    def _tuned(
        self, data: Dataset, finetuning: Finetuning, name: str, settings: dict[str, Any], source: str, seed: int
    ) -> Dataset:
        """Return the data with the vectors of an encoder tuned with a method, if the encoder is to be tuned."""
        encoder = self._material.encoder
        if not finetuning.finetune and not has_text_cnn(data, encoder):
            return data
        if not self._material.is_encoded:
            raise ModelError("Ready features cannot be fine-tuned. Give the images, or pass --finetune 0.")
        if data.item_features and name != "auto" and "clicks" in method_spec(name).learns_from:
            raise ModelError(f"A benchmark cannot fine-tune under {name}. Use `train --finetune` and `evaluate`.")
        tuner = Tuner(encoder(), data, finetuning, Path(self.workspace, "tuning"), self.progress)
        tuner.tune(name, settings, source, seed)
        return replace(tuner.encoded(np.ones(len(data), bool)), item_features=None)

    @cached_property
    def _click_selectors(self) -> dict[int, ModelSelector]:
        """A seed's methods share one first stage."""
        return {}

    def _on_clicks(self, variant: Variant, seed: int) -> Run:
        assert self.qrels
        engine, name = self._material.engine, variant.name
        if has_text_cnn(self._material.data, self._material.encoder):
            raise ModelError("A benchmark of clicks cannot train a sentence CNN. Use `train` and `evaluate`.")
        test = judged_task(engine.store, self.queries, self.qrels, judged_only=self.judged_only, mode=None)
        pipeline, run = Pipeline(), Run(method=short_name(name), swept=variant.swept, seed=seed)
        if name != ZERO_SHOT:
            if seed not in self._click_selectors:
                context = TrainingContext(engine, "auto", "clicks", hashing=False, seed=seed)
                self._click_selectors.clear()
                self._click_selectors[seed] = replace(context.selector(UNTUNED, "clicks"), trials=self._trials)
            settings = Finetuning.split_from(variant.settings, name)[1]
            method, run = _trained(self._click_selectors[seed], name, settings, run, None)
            pipeline = exported(method)
        searcher = engine.searchers.over(Model(Manifest(name=name), pipeline), EVALUATED)
        task = test if searcher.ranker.crosses_modalities else replace(test, mode="keyword")
        return replace(run, scores={"text_to_image": task.run(searcher, self._measures(MEASURES))})


def _trained(
    selector: ModelSelector, name: str, given: dict[str, Any], run: Run, refit_to: tasks.TrainingTask | None
) -> tuple[Method, Run]:
    winner, tried = selector.select(name, given)
    method = winner.fit.method
    in_half = method.settings.half_precision and method.settings.epochs and has_half_precision()
    run = replace(
        run,
        seconds=sum(candidate.seconds for candidate in tried),
        trials=sum(candidate.trials for candidate in tried),
        precision="bfloat16" if in_half else "float32",
        history=dict(winner.fit.history),
        settings={"method": short_name(winner.name)} | asdict(method.settings) | method.notes,
        best_epoch=winner.fit.best_epoch,
    )
    return selector.refitted(winner, refit_to) if refit_to else method, run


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
