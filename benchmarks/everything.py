"""Every command, Python call and endpoint, on generated collections of three sizes, with each kind of model."""

import shutil

import numpy as np
from fastapi.testclient import TestClient

from benchmarks.data import DATA, WORK, collection, fresh, rows
from benchmarks.generate import large_collection
from benchmarks.measure import CROSSLENS, run, side_by_side, table
from crosslens import Collection
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.server.app import create_app

SIZES = (100, 10_000, 1_000_000)
MODELS = {"projector": ("blend", {}), "codes": ("label-codes", {"epochs": 3}), "scorer": ("relation", {"epochs": 3})}
LABELLED = 1000


def prepared(size):
    """Index generated vectors, label some by their nearest Pascal class, and write a simulated click log."""
    source, folder = large_collection(size).path.with_name("vectors"), fresh("everything")
    copy = Collection(folder / "collection")
    took, _, private, _ = run(*CROSSLENS, "index", source, "--encoder", DEFAULT_ENCODER, "-c", copy.path)
    names = sorted({row["label"] for row in rows("pascal")})
    searchers, count = copy._engine.searchers, min(size, LABELLED)
    scores = searchers.snapshot().images.vectors[1 : count + 1] @ searchers.encoder().encode_texts(names).T
    nearest = (scores - scores.mean(axis=0)).argmax(axis=1)
    for number, name in enumerate(names):
        copy.label([f"{item}.jpg" for item in np.flatnonzero(nearest == number)], add=[name])
    lines = (f"{names[label]} {item % 9}\t{item}.jpg\t1\n" for item, label in enumerate(nearest))
    (folder / "clicks.tsv").write_text("query\tid\tclicks\n" + "".join(lines))
    return copy, folder, ("`index`, ready vectors", f"{took:.1f} s, {private:.0f} MB")


def commands(copy, folder, size):
    photo = next((DATA / "pascal/images").rglob("*.jpg"))
    shutil.copy(photo, fresh("everything/new"))
    trainings = {
        f"train, {kind}": [
            "train",
            "--method",
            method,
            "--from",
            "labels",
            "--name",
            kind,
            *(f"--set={k}={v}" for k, v in own.items()),
        ]
        for kind, (method, own) in MODELS.items()
    }
    vectors = [WORK / f"generated-{size}" / "vectors", "--encoder", DEFAULT_ENCODER]
    steps = {
        "status": ["status"],
        "search": ["search", "a dog on a beach"],
        "search --image": ["search", "--image", photo],
        "index, one new photo": ["index", folder / "new"],
        "remove that source": ["remove", "new"],
        "index, nothing changed": ["index", *vectors],
        "duplicates": ["duplicates"],
        "tag, one item": ["tag", "7.jpg"],
        "tag, all": ["tag"],
        "export": ["export", folder / "out.parquet"],
        **trainings,
        "models use, zero-shot": ["models", "use", "zero-shot"],
        "train, clicks": ["train", "--clicks", folder / "clicks.tsv", "--name", "clicks"],
        "evaluate": ["evaluate", "--model", "projector"],
        "models": ["models"],
    }
    for kind in (*MODELS, "clicks"):
        steps[f"models use, {kind}"] = ["models", "use", kind]
        steps[f"search, {kind}"] = ["search", "a dog on a beach"]
    for name, arguments in steps.items():
        took, _, private, _ = run(*CROSSLENS, *arguments, "-c", copy.path)
        yield f"`{name}`", f"{took:.1f} s, {private:.0f} MB"


def calls(copy):
    """Warm calls. Each text is new, so that it is encoded."""
    copy.models.use("zero-shot")
    texts, photo = [row["captions"][0] for row in rows("pascal")], next((DATA / "pascal/images").rglob("*.jpg"))
    client = TestClient(create_app(copy), base_url="http://localhost")

    def get(path, **parameters):
        return client.get(path, params=parameters).raise_for_status()

    work = {
        **{
            f"search(model={kind})": lambda n, kind=kind: copy.search(" ".join(texts.pop().split()[:6]), model=kind)
            for kind in ("zero-shot", *MODELS, "clicks")
        },
        "search(where=)": lambda n: copy.search(texts.pop(), where=f"year={2000 + n}"),
        "search(like=)": lambda n: copy.search(like=f"{n}.jpg"),
        "browse()": lambda n: copy.browse(k=60),
        "status()": lambda n: copy.status(),
        "GET /api/search": lambda n: get("/api/search", q=texts.pop()),
        "GET /api/items": lambda n: get("/api/items", k=60),
        "GET /api/labels.csv": lambda n: get("/api/labels.csv"),
        "GET /api/models": lambda n: get("/api/models"),
        "GET /metrics": lambda n: get("/metrics"),
        "label, then search": lambda n: (copy.label([f"{n}.jpg"], add=["x"]), copy.search(texts.pop())),
        "update, then search": lambda n: (copy.update(f"{n}.jpg", captions=[texts.pop()]), copy.search(texts.pop())),
        "add, then delete": lambda n: copy.delete(copy.add(photo.read_bytes()).id),
    }
    for name, call in work.items():
        took = side_by_side({name: call}, list(range(25)), rounds=1)[name]
        yield f"`{name}`", f"{1000 * took:.0f} ms"


def main(sizes=SIZES):
    collection("pascal")
    columns = []
    for size in sizes:
        copy, folder, first = prepared(size)
        columns.append(dict([first, *commands(copy, folder, size), *calls(copy)]))
    heading = ["Work", *(f"{size:,}" for size in sizes)]
    table("Everything", heading, [[name, *(column[name] for column in columns)] for name in columns[0]])
    shutil.rmtree(folder)
