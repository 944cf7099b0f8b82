"""Chooses how far regions count, on training splits, and measures what they add to the searches that users make."""

from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.data import DATA, WORK, collection, labelled, photo_folder, photos, rows
from benchmarks.measure import table
from crosslens.evaluation.metrics import measure
from crosslens.index.regions import WHOLE_WEIGHT
from crosslens.search import visual as visual_module
from crosslens.search.query import Part

SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
SCENES = 60


def mean_of(name, scores, relevant):
    asked = relevant.any(axis=1)
    scores, grades = scores[asked], relevant[asked].astype(np.uint8)
    return measure(scores.shape, scores.__getitem__, grades.__getitem__, [name]).mean(name)


def signals(indexed, parts, keys):
    """Return (signal, query, item): the cosine, the score with regions, and the centred whole picture's part of it."""
    searcher = indexed._engine.searchers.get("zero-shot")
    found = [searcher.evidence(searcher.encoder.text(part) if isinstance(part, str) else part) for part in parts]
    wholes = searcher.snapshot.images.rows(keys)
    return np.array(
        [[one.cosines.scores(keys), one.pictures.scores(keys), wholes @ one.vector] for one in found]
    ).swapaxes(0, 1)


def choose():
    names, keys, relevant = labelled(photos("coco"), "coco", ("train", "val"))
    cosines, visual, wholes = signals(photos("coco"), names, keys)
    regions = (1 + WHOLE_WEIGHT) * visual - WHOLE_WEIGHT * wholes
    weights = [[weight, mean_of("map", regions + weight * wholes, relevant)] for weight in (0.0, 0.3, 0.6, 0.9, 1.5)]
    table("The whole picture's weight, on COCO's training split", ["Weight", "mAP"], weights)
    tasks = {"COCO's labels, mAP": (cosines, visual, relevant, "map")}

    pascal = photos("pascal")
    _, keys, classes = labelled(pascal, "pascal", ("train", "val"))
    captions = {row["path"].name: row["captions"][0] for row in rows("pascal")}
    texts = [captions[item.id] for item in map(pascal.by_keys(keys.tolist()).get, keys.tolist())]
    tasks["Pascal's captions, R@1"] = (*signals(pascal, texts, keys)[:2], np.eye(len(keys), dtype=bool), "hit@1")
    examples = [Part("image", vector) for vector in pascal._engine.searchers.snapshot().images.rows(keys[::5])]
    tasks["Pascal's classes by example, mAP"] = (
        *signals(pascal, examples, keys)[:2],
        classes[:, ::5].T @ classes,
        "map",
    )
    lines = [
        [name, *(mean_of(metric, cosines + share * (visual - cosines), relevant) for share in SHARES)]
        for name, (cosines, visual, relevant, metric) in tasks.items()
    ]
    table("The regions' share, on training splits", ["Task", *SHARES], lines)


def choose_for_boxes():
    """Give the box of a right hit for a label back as an example, and count that label among the first ten hits."""
    coco = photos("coco")
    names, keys, relevant = labelled(coco, "coco", ("train", "val"))
    searcher, found = coco._engine.searchers.get("zero-shot"), []
    for name, has in zip(names, relevant, strict=True):
        right = [hit for hit in coco.search(name, k=20) if hit.key in keys[has]]
        for hit in right[:1] if has.sum() >= 15 else ():
            found.append((searcher.encoder.image(hit.path, hit.segment["box"]), has & (keys != hit.key)))
    lines = []
    for weight in (0, 1, 2, 4, 8):
        with mock.patch.object(visual_module, "_BOXED_WEIGHT", weight):
            evidence = [searcher.evidence(part) for part, _ in found]
        scores = np.array([one.cosines.scores(keys) + one.gains(keys) for one in evidence])
        lines.append([weight, mean_of("precision@10", scores, np.array([has for _, has in found]))])
    table("The weight of the regions within a box, on COCO's training split", ["Weight", "Precision@10"], lines)


def searched(indexed, keys, queries):
    """Return (query, item) scores that put the items in the order in which `search` returns them."""
    scores = np.zeros((len(queries), len(keys)), np.float32)
    for row, query in zip(scores, queries, strict=True):
        hits = indexed.search(**query, k=len(keys), model="zero-shot")
        row[np.searchsorted(keys, [hit.key for hit in hits])] = np.arange(len(hits), 0, -1)
    return scores


def labels():
    for dataset in ("coco", "pascal"):
        names, keys, relevant = labelled(photos(dataset), dataset)
        both = (
            signals(photos(dataset), names, keys)[0],
            searched(photos(dataset), keys, [{"text": name} for name in names]),
        )
        yield [f"{dataset}: bare labels, mAP", *(mean_of("map", scores, relevant) for scores in both)]
        tested = np.isin(keys, labelled(photos(dataset), dataset, ("test",))[1])
        yield [
            f"{dataset}: the test split alone",
            *(mean_of("map", one[:, tested], relevant[:, tested]) for one in both),
        ]


def captions():
    tested = rows("flickr8k", "test")
    indexed = photo_folder("flickr8k-test", [row["path"] for row in tested])
    searcher, items = indexed._engine.searchers.get("zero-shot"), list(indexed.items())
    vectors = searcher.snapshot.images.rows(np.array([item.key for item in items]))
    right = []
    for row in tested:
        for text in row["captions"]:
            first = items[np.argmax(vectors @ searcher.encoder.text(text).vector)], indexed.search(text, k=1)[0]
            right.append([item.id == row["path"].name for item in first])
    yield ["Flickr8k's test captions, R@1", *np.mean(right, axis=0).tolist()]


def products_in_scenes():
    """Cut products out of their white backgrounds, and paste each into a photo at 30% to 45% of its height."""
    random, folder = np.random.default_rng(1), WORK / "scenes"
    folder.mkdir(parents=True, exist_ok=True)
    products = random.choice(sorted((DATA / "shop/images").iterdir()), SCENES, replace=False)
    backgrounds = [row["path"] for row in rows("coco", "test")]
    for product, background in zip(products, backgrounds, strict=False):
        scene, cutout = Image.open(background).convert("RGB"), Image.open(product).convert("RGB")
        cutout.thumbnail((scene.width, round(scene.height * random.uniform(0.3, 0.45))))
        corner = random.integers([scene.width - cutout.width + 1, scene.height - cutout.height]).tolist()
        scene.paste(cutout, corner, cutout.convert("L").point(lambda level: 255 * (level < 245)))
        if not (folder / product.name).exists():
            scene.save(folder / product.name, quality=90)
    indexed = photo_folder(
        "scenes-and-photos", [*(folder / product.name for product in products), *backgrounds[SCENES:]]
    )
    items, searcher = list(indexed.items()), indexed._engine.searchers.get("zero-shot")
    keys = np.array([item.key for item in items])
    relevant = np.array([[item.id == product.name for item in items] for product in products])
    cosines = signals(indexed, [searcher.encoder.image(product) for product in products], keys)[0]
    both = cosines, searched(indexed, keys, [{"image": product} for product in products])
    yield [f"A product's scene among {len(keys)} photos, MRR", *(mean_of("mrr", scores, relevant) for scores in both)]


def measure_searches():
    table("What regions add", ["Task", "Whole pictures", "`search`"], [*labels(), *captions(), *products_in_scenes()])
    judged = {"queries": DATA / "shop/queries.tsv", "qrels": DATA / "shop/qrels.txt", "measures": ["ndcg@10"]}
    ndcg = collection("shop").evaluate("zero-shot", **judged)["text_to_image"]["ndcg@10"]
    (stored,) = photos("coco")._engine.searchers.snapshot().vectors.blobs_of("items", "regions", np.array([1])).values()
    table("Others", ["Measure", "Value"], [["Shop (simulated), nDCG@10", ndcg], ["Bytes for an image", len(stored)]])


def main():
    choose()
    choose_for_boxes()
    measure_searches()
