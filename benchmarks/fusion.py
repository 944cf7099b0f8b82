"""Compares fusion weights on validation tasks, then scores the defaults on the shop's judged queries.

The tasks: shop searches whose text is not among the judged queries, whose shown results are scored by their clicks;
Flickr8k training captions that seek their image, which has one other caption; and COCO label names that seek
training images with one caption each. Each is also run with half of the items stripped of their words.
"""

import itertools
from dataclasses import asdict, replace

import numpy as np

from benchmarks import generate
from benchmarks.data import DATA, collection, default_encoder, encoded, fresh
from benchmarks.measure import table
from crosslens import Collection
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.evaluation.clicks import read_log
from crosslens.evaluation.metrics import measure
from crosslens.models.pipeline import Weights
from crosslens.search.fusion import Standardiser, caption_confidence, fuse
from crosslens.search.query import Part
from crosslens.search.signals import BestPerItem, VectorSignal
from crosslens.sources.queries import read_queries

QUERIES = 400
GRID = {"captions": (0.15, 0.3, 0.5, 0.8), "keywords": (2.0, 3.0, 4.0, 6.0, 8.0), "wordless": (0.25, 0.5, 0.75, 1.0)}


def signals(searcher, texts):
    """Return `fuse`'s inputs for every query and item."""
    snapshot = searcher.snapshot
    keys = np.flatnonzero(snapshot.present)
    pixel_scale = Standardiser(snapshot.images.sample)
    caption_scale = Standardiser(snapshot.captions.sample)
    rows = []
    for text, vector in zip(texts, default_encoder().encode_texts(texts), strict=True):
        parts = [Part("text", vector)]
        pixels = VectorSignal.standardised(snapshot.images, pixel_scale, parts)
        each_caption = VectorSignal.standardised(snapshot.captions, caption_scale, parts)
        captions = BestPerItem(each_caption, snapshot.caption_items, snapshot.captions_of, len(snapshot.present))
        rows.append([pixels.scores(keys), captions.scores(keys), searcher.words.match(text).scores[keys]])
    pixels, captions, keywords = np.array(rows).transpose(1, 0, 2)
    return pixels, captions, keywords, caption_confidence(caption_scale, snapshot.captions_of(keys)[1], len(keys))


def with_one_caption(dataset):
    items, images, captions = encoded(dataset, "train")
    folder = fresh("fusion")
    generate.write_shard(
        folder, 0, [{"caption": item.captions[1]} for item in items], images, np.stack([own[1] for own in captions])
    )
    made = Collection(folder / "collection")
    made.index(folder, encoder=DEFAULT_ENCODER)
    return items, made._engine.searchers.get()


def tasks():
    shop = collection("shop")
    shop.import_clicks(DATA / "shop/clicks.tsv")
    searcher, judged = shop._engine.searchers.get("zero-shot"), set(read_queries(DATA / "shop/queries.tsv").values())
    log = read_log(searcher.snapshot)
    totals = np.bincount(log.query_numbers, log.clicks) * [query not in judged for query in log.queries]
    log = log.keep(np.argsort(np.argsort(-totals)) < QUERIES)
    grades = np.zeros((len(log.queries), searcher.snapshot.count), np.uint8)
    grades[log.query_numbers, log.items - 1] = np.ceil(20 * log.debiased_ctr)
    pixels, *others = signals(searcher, log.queries)
    shown = np.zeros_like(grades, bool)
    shown[log.query_numbers, log.items - 1] = True
    yield (np.where(shown, pixels, -np.inf), *others), grades

    items, searcher = with_one_caption("flickr8k")
    yield signals(searcher, [item.captions[0] for item in items[:QUERIES]]), np.eye(QUERIES, len(items), dtype=np.uint8)

    items, searcher = with_one_caption("coco")
    names = sorted({label for item in items for label in item.labels})
    yield signals(searcher, names), np.array([[name in item.labels for item in items] for name in names])


def ndcg(scores, grades):
    return measure(scores.shape, scores.__getitem__, grades.__getitem__, ["ndcg@10"]).mean("ndcg@10")


def excluded_weight():
    """Ask for one COCO label without another that often comes with it."""
    items, images, _ = encoded("coco", "train")
    names = sorted({label for item in items for label in item.labels})
    has = np.array([[name in item.labels for item in items] for name in names])
    cosines = default_encoder().encode_texts(names) @ images.T
    z = (cosines - cosines.mean(axis=1, keepdims=True)) / cosines.std(axis=1, keepdims=True)
    shares = has.astype(float) @ has.T / has.sum(axis=1, keepdims=True)
    wanted, unwanted = np.nonzero((shares > 0.25) & (shares < 0.75) & (has.sum(axis=1, keepdims=True) >= 20))
    return [
        [weight, ndcg(z[wanted] - weight * z[unwanted], has[wanted] & ~has[unwanted])]
        for weight in (0.0, 0.25, 0.5, 0.75, 1.0)
    ]


def main():
    cases = []
    for (pixels, captions, keywords, confidence), grades in tasks():
        worded = np.arange(pixels.shape[1]) % 2
        cases += [
            ((pixels, captions, keywords, confidence), grades),
            ((pixels, captions, keywords * worded, confidence * worded), grades),
        ]
    candidates = [Weights(**dict(zip(GRID, values, strict=True))) for values in itertools.product(*GRID.values())]
    scores = {
        weights: [ndcg(sum(fuse(weights, *inputs).values()), grades) for inputs, grades in cases]
        for weights in candidates
    }
    ranked = sorted(scores, key=lambda weights: -np.mean(scores[weights]))
    heading = [*GRID, *(f"{name}{half}" for name in ("shop clicks", "Flickr8k", "COCO") for half in ("", ", half"))]
    table(
        "Validation nDCG@10 of the best weights, and of the defaults with each `wordless`",
        heading,
        [
            [*asdict(weights).values(), *scores[weights]]
            for weights in [ranked[0], *(one for one in ranked if replace(one, wordless=Weights.wordless) == Weights())]
        ],
    )
    table("The weight of `--not`, on COCO's training split", ["Weight", "nDCG@10"], excluded_weight())
    judged = {"queries": DATA / "shop/queries.tsv", "qrels": DATA / "shop/qrels.txt", "measures": ["ndcg@10"]}
    rows = [
        [mode, collection("shop").evaluate("zero-shot", mode=mode, **judged)["text_to_image"]["ndcg@10"]]
        for mode in ("visual", "keyword", "hybrid")
    ]
    table(f"Shop, judged queries (simulated), {Weights()}", ["Mode", "nDCG@10"], rows)
