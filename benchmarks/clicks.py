"""Learning from the shop's simulated clicks, and AMC's other two experiments on Flickr8k."""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.concepts import NAMES
from benchmarks.data import DATA, WORK, collection, default_encoder, fresh, rows
from benchmarks.learning import show
from benchmarks.measure import CROSSLENS, run, side_by_side, table
from crosslens.sources.queries import read_queries

SHOP = DATA / "shop"
VARIANTS = "amc-image amc-image-attention amc-keywords amc-keywords-attention late-fusion bilinear rcca amc"
IMPORT = "import sys, crosslens; crosslens.Collection(sys.argv[1]).import_clicks(sys.argv[2])"


def shop():
    shop, queries = collection("shop"), read_queries(SHOP / "queries.tsv")
    shop.models.use("zero-shot")
    took, memory, *_ = run(*CROSSLENS, "train", "--clicks", SHOP / "clicks.tsv", "-c", shop.path)
    (WORK / "new.tsv").write_text(
        "".join(f"{name}\t{text}\n" for name, text in queries.items() if name.startswith("new"))
    )

    def ndcg(model):
        files = (SHOP / "queries.tsv", WORK / "new.tsv")
        return [
            shop.evaluate(model, queries=file, qrels=SHOP / "qrels.txt", measures=["ndcg@10"])["text_to_image"][
                "ndcg@10"
            ]
            for file in files
        ]

    lines = [
        ["zero-shot", *ndcg("zero-shot"), ""],
        [f"`train --clicks`, active: {shop.models.active}", *ndcg(None), f"{took:.0f} s, {memory:.0f} MB"],
    ]
    table("Shop, nDCG@10 (simulated shoppers)", ["Model", "All queries", "Not in the log", "Whole command"], lines)
    harm(shop.copy(fresh("drifted")))
    shop.models.use("zero-shot")


def harm(shop):
    """After training, 40 products come again under made-up brands, each with a code."""
    random, probes = np.random.default_rng(0), defaultdict(list)
    items = list(shop.items())
    for brand, item in zip(NAMES[10:50], random.choice(items, 40, replace=False), strict=True):
        code = f"{brand[:2].upper()}-{random.integers(10**4, 10**5)}"
        title = " ".join([brand, *item.captions[0].split()[-4:]])
        shop.update(item.id, captions=[title], fields={"sku": f"{code}-M"})
        texts = {"New brand and type": f"{brand} {title.split()[-1]}", "Title": title, "Partial SKU": code}
        for kind, text in (texts | {'New brand and "shirts"': f"{brand} shirts"}).items():
            probes[kind].append((text, item.key))

    def firsts(model, own):
        return sum(shop.search(text, model=model, k=1)[0].key == key for text, key in own)

    lines = [[kind, firsts("zero-shot", own), firsts(None, own)] for kind, own in probes.items()]
    table("Of 40 products, those that come first", ["Query", "Before training", "After"], lines)


def variants():
    files = {"clicks": SHOP / "clicks.tsv", "queries": SHOP / "queries.tsv", "qrels": SHOP / "qrels.txt"}
    show("Shop, AMC's variants (simulated shoppers)", "shop", f"zero-shot adapter attentive facets {VARIANTS}", **files)


def reranking():
    shop, queries = collection("shop"), read_queries(SHOP / "queries.tsv")
    vector, keys = default_encoder().encode_texts(["shoes"])[0], np.arange(1, 2000, 10)
    contenders = {"Encoding": lambda text: default_encoder().encode_texts([text])}
    for method, settings in (("amc", {"epochs": 1}), ("facets", {})):
        ranker = shop._engine.searchers.get(shop.train(method, settings=settings).name).ranker
        contenders[f"Reranking 200 by {method}"] = lambda text, ranker=ranker: ranker.score_items(text, vector, keys)
    shop.models.use("zero-shot")
    times = side_by_side(contenders, list(queries.values())[:91])
    table("Reranking", list(times), [[f"{1000 * took:.2f} ms" for took in times.values()]])


def importing():
    header, *lines = (SHOP / "clicks.tsv").read_text().splitlines()
    for copies in (8, 84):
        folder = fresh("import")
        collection("shop").copy(folder)
        with (folder / "log.tsv").open("w") as file:
            file.writelines([f"{header}\n", *(f"{copy}-{line}\n" for copy in range(copies) for line in lines)])
        took, memory, *_ = run(sys.executable, "-c", IMPORT, folder, folder / "log.tsv")
        yield f"{copies * len(lines):,}", f"{took:.0f} s", f"{memory:.0f} MB"


def human_judgements():
    """Each judged caption is a query, and ranks the images that it was judged against."""
    captions = {f"{row['path'].name}#{n}": text for row in rows("flickr8k") for n, text in enumerate(row["captions"])}
    gradings = {
        "ExpertAnnotations.txt": (lambda cells: round(np.mean(list(map(int, cells)))) - 1, (5,)),
        "CrowdFlowerAnnotations.txt": (lambda cells: int(float(cells[0]) > 0.5), (5, 10, 15, 20, 25)),
    }
    for name, (grade, cuts) in gradings.items():
        judged = defaultdict(list)
        for image, caption, *cells in map(str.split, (DATA / "flickr8k" / name).read_text().splitlines()):
            judged[caption].append(f"{caption} 0 images/{image} {grade(cells)}\n")
        (WORK / "qrels").write_text("".join(line for own in judged.values() for line in own))
        (WORK / "queries").write_text("".join(f"{caption}\t{captions[caption]}\n" for caption in judged))
        found = collection("flickr8k").evaluate(
            "zero-shot", queries=WORK / "queries", qrels=WORK / "qrels", judged_only=True
        )["text_to_image"]
        for k in cuts:
            kept = found.get("queries_kept", {}).get(f"ndcg@{k}", found["queries"])
            yield (
                name.removesuffix("Annotations.txt"),
                k,
                found[f"ndcg@{k}"],
                found[f"dcg@{k}"],
                f"{kept} of {found['queries']}",
            )


def flickr():
    heading = ["Judges", "k", "nDCG", "Clickture's normaliser", "Queries kept"]
    table("Flickr8k's human judgements, zero-shot", heading, human_judgements())
    settings = {"margin": 0.2, "pixels": "plain"}  # the paper's caption model has no regions
    show("Flickr8k test, R@1, with suggested keywords", "flickr8k", "zero-shot amc auto", settings=settings)


def main():
    shop()
    variants()
    reranking()
    flickr()
    table("Importing copies of the shop's log", ["Rows", "Time", "Memory"], importing())
