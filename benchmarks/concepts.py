"""Concepts and marks, through the real search, on photos with no words. `sweep` chose the constants."""

import itertools
import shutil
from functools import partial
from unittest import mock

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks import generate
from benchmarks.data import default_encoder, fresh, labelled, photos
from benchmarks.measure import seconds, table
from crosslens.encoders.vocabulary import EVERYDAY
from crosslens.index import whitening
from crosslens.search.feedback import classifier, concept
from crosslens.search.query import Query

EVERY_SPLIT = ("train", "val", "test")
NAMES = ["Berta", "Rex", "Luna", "Oskar", "Mimi", "Nonna", "Fido", "Greta", "Bruno", "Zelda"]
STARTS = ("Vo", "Ki", "Zu", "Bra", "Ne", "Glo", "Pi", "Tha", "Wu")
ENDS = ("rp", "lmo", "xel", "nda", "ffin", "sk", "quet", "bble")
NAMES += map("".join, itertools.product(STARTS, ENDS))


class Trial:
    """A copy of a data set's photos to teach. Only the items of `splits` are examples, or are judged."""

    def __init__(self, dataset, splits):
        self.collection = photos(dataset).copy(fresh("taught"))
        names, self.keys, self.relevant = labelled(self.collection, dataset, splits)
        self.names = [name.replace("_", " ") for name in names]
        self.ids = {item.key: item.id for item in self.collection.items()}

    def ids_at(self, places):
        return [self.ids[key] for key in self.keys[places].tolist()]

    def draw(self, count, seed):
        """Return the places of `count` examples for each class that has at least five more."""
        random = np.random.default_rng(seed)
        return {
            row: random.permutation(np.flatnonzero(own))[:count]
            for row, own in enumerate(self.relevant)
            if own.sum() >= count + 5
        }

    def label(self, names, examples, how="add"):
        for row, places in examples.items():
            self.collection.label(self.ids_at(places), **{how: [names[row]]})

    def ranks(self, text):
        keys = self.collection._engine.searchers.get().ranking(Query(text=text, k=len(self.ids))).keys
        ranks = np.full(max(self.ids) + 1, len(keys))
        ranks[keys] = np.arange(len(keys))
        return ranks[self.keys]

    def ap(self, text, relevant, known):
        """Return the AP over the items that are not `known`."""
        relevant, ranks = np.delete(relevant, known), np.delete(self.ranks(text), known)
        return average_precision_score(relevant, -ranks) if relevant.any() else np.nan

    def f1(self, text, relevant, known):
        found = [hit.key for hit in self.collection.search(text, matches=True, k=len(self.ids))]
        relevant, matched = np.delete(relevant, known), np.delete(np.isin(self.keys, found), known)
        return 2 * (relevant & matched).sum() / (relevant.sum() + matched.sum())

    def means(self, names, examples, measure):
        return float(np.nanmean([measure(names[row], self.relevant[row], own) for row, own in examples.items()]))


def from_examples(splits=EVERY_SPLIT, counts=(1, 5, 20), seeds=(0, 1, 2)):
    rows = []
    for dataset in ("pascal", "coco"):
        trial = Trial(dataset, splits)
        for count in counts:
            runs = []
            for seed in seeds:
                examples = trial.draw(count, seed)
                made_up = np.random.default_rng(seed).permutation(NAMES).tolist()
                run = [trial.means(trial.names, examples, measure) for measure in (trial.ap, trial.f1)]
                for names in (trial.names, made_up):
                    trial.label(names, examples)
                    run += [trial.means(names, examples, measure) for measure in (trial.ap, trial.f1)]
                    trial.label(names, examples, "remove")
                runs.append(run)
            rows.append([dataset, count, len(examples), *np.mean(runs, axis=0).tolist()])
    heading = ["Data", "Examples", "Classes", "True name alone", "F1", "With examples", "F1", "Made-up name", "F1"]
    table("mAP, and the matches' F1, over the unlabelled", heading, rows)


def composing(splits=EVERY_SPLIT):
    """Each COCO class, under a made-up name, with the class that it is most often seen with but not always."""
    trial = Trial("coco", splits)
    examples = trial.draw(5, 0)
    trial.label(NAMES, examples)
    results = []
    for row, known in examples.items():
        together = (trial.relevant & trial.relevant[row]).sum(axis=1)
        together[together > trial.relevant[row].sum() / 2] = 0
        if together[other := together.argmax()] >= 5:
            both, thing = trial.relevant[row] & trial.relevant[other], trial.names[other]
            texts = (NAMES[row], thing, f"{NAMES[row]} with a {thing}", f"{trial.names[row]} with a {thing}")
            results.append([trial.ap(text, both, known) for text in texts])
    heading = ["Pairs", "The made-up name", "The other thing", "Both", "Both, by the true name"]
    table("mAP for pictures that have both things", heading, [[len(results), *np.nanmean(results, axis=0).tolist()]])


def confirming(splits=EVERY_SPLIT):
    """After three examples, the owner answers ten offers, or the ten first unlabelled hits, and then ten more."""
    rows = []
    for dataset in ("pascal", "coco"):
        rows.append([dataset])
        for way in ("none", "hits", "offers"):
            trial = Trial(dataset, splits)
            examples, places = trial.draw(3, 0), {key: place for place, key in enumerate(trial.keys.tolist())}
            trial.label(NAMES, examples)
            # Every way is judged on the same half, and is answered only in the other.
            asked = np.flatnonzero(np.arange(len(trial.keys)) % 2)
            for row in [*examples] * (0 if way == "none" else 2):
                name, answered = NAMES[row], {mark.key for mark in trial.collection.marks(NAMES[row])}
                if way == "offers":
                    offered = trial.collection.to_confirm(name, k=20)
                else:
                    offered = [hit for hit in trial.collection.search(name, k=60) if name not in hit.labels][:20]
                own = np.intersect1d([places.get(one.key, -1) for one in offered if one.key not in answered], asked)
                right = trial.relevant[row][own]
                trial.collection.label(trial.ids_at(own[right]), add=[name], counter_examples=trial.ids_at(own[~right]))
            rows[-1].append(
                trial.means(NAMES, {row: np.union1d(own, asked) for row, own in examples.items()}, trial.ap)
            )
    table("mAP after about 20 answers", ["Data", "Three examples", "First hits", "Offers"], rows)


def marking(splits=EVERY_SPLIT):
    rows = []
    for dataset in ("pascal", "coco"):
        trial = Trial(dataset, splits)
        first = {row: np.argsort(trial.ranks(name))[:20] for row, name in enumerate(trial.names)}
        before = trial.means(trial.names, first, trial.ap)
        for row, places in first.items():
            right = trial.relevant[row][places]
            trial.collection.mark(
                trial.names[row], right=trial.ids_at(places[right]), wrong=trial.ids_at(places[~right])
            )
        after = trial.means(trial.names, first, trial.ap)
        rows.append([dataset, before, after, after - before])
    table("mAP over the unmarked, with the first 20 hits marked", ["Data", "Before", "After", "Gain"], rows)


def misleading_labels(splits=EVERY_SPLIT):
    """A table gives each Pascal class's name to 20 photos of other things."""
    trial = Trial("pascal", splits)
    random = np.random.default_rng(0)
    wrong = {row: random.permutation(np.flatnonzero(np.roll(trial.relevant, 7, axis=0)[row]))[:20] for row in range(20)}
    before = trial.means(trial.names, wrong, trial.ap)
    paths = {item.key: item.path for item in trial.collection.items()}
    lines = [f"{paths[key]},{trial.names[row]}" for row, own in wrong.items() for key in trial.keys[own].tolist()]
    (file := fresh("labels") / "labels.csv").write_text("\n".join(["image,label", *lines]))
    trial.collection.index(file)
    after = trial.means(trial.names, wrong, trial.ap)
    table("mAP of ordinary words, over the unlabelled", ["No labels", "A table's misleading labels"], [[before, after]])


def at_once(sizes=(10_000, 100_000)):
    """Each name is new to the encoder's cache when it is first taught, and so its encoding counts."""
    rows, encoder = [], default_encoder()
    for size in sizes:
        collection = generate.with_regions(size)
        times = {name: [] for name in ("Encoding", "Five labels", "A sixth", "Composed", "A mark", "20 marks")}
        for name, word in zip(NAMES[:12], EVERYDAY[15:], strict=False):
            first = [hit.id for hit in collection.search(f"{word} outdoors", k=20)]
            steps = {
                "Five labels": (partial(collection.label, first[:5], add=[name]), name),
                "A sixth": (partial(collection.label, first[5:6], add=[name]), name),
                "Composed": (partial(collection.label, first[6:7], add=[name]), f"{name} in the {word}"),
                "A mark": (partial(collection.mark, word, right=first[7:8]), word),
                "20 marks": (partial(collection.mark, f"a {word}", right=first[:14], wrong=first[14:]), f"a {word}"),
            }
            times["Encoding"].append(seconds(lambda: encoder.encode_texts([name])))
            for step, (teach, text) in steps.items():
                times[step].append(seconds(lambda: (teach(), collection.search(text))))
            collection.label(first, remove=[name])
            for text in (word, f"a {word}"):
                collection.unmark(text)
        medians = np.median(list(times.values()), axis=1)
        rows.append([f"{size:,}", *(f"{1000 * took:.0f} ms ({took / medians[0]:.1f}x)" for took in medians)])
    table("From teaching to the changed search", ["Items", *times], rows)


ALTERNATIVES = [
    *((classifier, "NOISE", value) for value in (0.5, 4)),
    *((concept, "WHOLE_SHARE", value) for value in (0.2, 0.45)),
    *((whitening, "WORD_SHARE", value) for value in (0, 0.7)),
    *((whitening, "WHOLE_RIDGE", value) for value in (4, 16)),
    *((whitening, "REGION_RIDGE", value) for value in (0.7, 4)),
    *((concept, "BAR_SHARE", value) for value in (0.6, 0.9)),
    *((concept, "LEAST_BAR", value) for value in (2.5, 3.5)),
]


def sweep(settings=ALTERNATIVES, splits=("train", "val"), seeds=(0, 1, 2)):
    """Change one constant at a time, on training and validation items."""
    rows = []
    for module, name, value in [(concept, "WHOLE_SHARE", concept.WHOLE_SHARE), *settings]:
        rows.append([name if rows else "As it is", value if rows else ""])
        with mock.patch.object(module, name, value):
            for dataset in ("pascal", "coco"):
                trial = Trial(dataset, splits)
                shutil.rmtree(trial.collection.path / "cache", ignore_errors=True)
                for count in (5, 20):
                    runs = []
                    for seed in seeds:
                        trial.label(NAMES, examples := trial.draw(count, seed))
                        measure = trial.f1 if "BAR" in name else trial.ap
                        runs.append(trial.means(NAMES, examples, measure))
                        trial.label(NAMES, examples, "remove")
                    rows[-1].append(float(np.mean(runs)))
    table("Made-up names: mAP or, for a bar, F1", ["Constant", "Value", "Pascal, 5", "20", "COCO, 5", "20"], rows)


def main():
    for measure in (from_examples, composing, confirming, marking, misleading_labels, at_once):
        measure()
