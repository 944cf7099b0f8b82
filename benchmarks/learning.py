"""Training from labels, on real data."""

from functools import cached_property

import torch

from benchmarks.data import DATA, WORK, collection, fresh
from benchmarks.measure import seconds, table
from crosslens.benchmark import Benchmark
from crosslens.evaluation.from_collection import dataset_of
from crosslens.evaluation.retrieval import retrieval_task
from crosslens.progress import silent
from crosslens.training import tasks
from crosslens.training.loop import fit
from crosslens.training.methods.dscmr import Dscmr


class Indexed(Benchmark):
    """Reuses the collection that other benchmarks have encoded."""

    @cached_property
    def _material(self):
        indexed, material = collection(self.source.name), Benchmark._material.func(self)
        if self.clicks:
            indexed.import_clicks(self.clicks)
        vars(material)["engine"] = indexed._engine
        return material


def show(title, dataset, methods, kind=Indexed, **options):
    heading, *rows = (
        kind(source=DATA / dataset, methods=methods.split(), workspace=WORK, **{"seeds": 1} | options).run().table()
    )
    table(title, heading, [row for row in rows if not row[0].startswith("queries")])


class AuthorsDscmr(Dscmr):
    """PyTorch's own initial weights and plain Adam, as in the authors' code."""

    def __init__(self, data, settings):
        super().__init__(data, settings)
        for layer in self.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.reset_parameters()

    def optimiser(self):
        return torch.optim.Adam(self.parameters(), 1e-4, betas=(0.5, 0.999))


def against_the_authors_recipe():
    searchers = collection("pascal")._engine.searchers
    data = dataset_of(searchers.snapshot(), searchers.encoder)
    task = tasks.from_pairs(data, "labels")
    fits = []
    variants = {
        "crosslens": (Dscmr, {}),
        "500 epochs in float32": (AuthorsDscmr, {"patience": 500, "half_precision": False}),
    }
    for name, (method, settings) in variants.items():
        build = lambda: method(task.training_data(None), Dscmr.Settings(**settings))  # noqa: E731
        took = seconds(lambda: fits.append(fit(build, task.validator, seed=0, progress=silent, title=name)))
        yield (
            name,
            f"{took:.1f} s",
            fits[-1].best_epoch,
            float(retrieval_task(data, "test", "label").per_item(fits[-1].method.pipeline()).mean()),
        )


def through_the_search():
    report = collection("pascal").copy(fresh("trained")).train()
    rows = [["validation", report.validation], ["test", report.test], ["concepts", report.concepts]]
    rows += [[check.kind, f"{check.before} → {check.after} of {check.queries}"] for check in report.checks]
    table(f"`train` on Pascal Sentence: {report.name}, because {report.reason}", ["Part", "Result"], rows)


def main():
    show("Pascal Sentence", "pascal", "zero-shot cca dcca dscmr dscmr1 dscmr2 dscmr3 dscmr4 relation auto")
    show("Pascal Sentence, 5 random 800/100/100 splits", "pascal", "zero-shot dscmr auto", seeds=5, resplit=True)
    through_the_search()
    show("Wikipedia features", "features/wikipedia", "cca dcca dscmr relation blend", Benchmark)
    show("Wikipedia features, as first released", "features/wikipedia-original", "cm sm scm", Benchmark, seeds=3)
    table(
        "DSCMR on cached Pascal features", ["Recipe", "Time", "Chosen epoch", "Test mAP"], against_the_authors_recipe()
    )
