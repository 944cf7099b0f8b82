"""Every command, Python call and endpoint, on generated collections of two sizes, with each kind of model."""

import base64
import shutil
from itertools import chain

import numpy as np
from fastapi.testclient import TestClient

from benchmarks import generate
from benchmarks.data import DATA, fresh, rows
from benchmarks.measure import CROSSLENS, run, side_by_side, table
from crosslens import Collection
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.server.app import create_app

SIZES = (10_000, 1_000_000)
MODELS = {"projector": ("blend", {}), "codes": ("label-codes", {"epochs": 3}), "scorer": ("relation", {"epochs": 3})}
LABELLED = 1000
PHOTO = DATA / "coco/images/000000000139.jpg"
TEXT = "a dog on a beach"


def prepared(size):
    """Copy generated vectors, label some by their nearest Pascal class, and write a simulated log and a delta."""
    folder = fresh("everything")
    copy = Collection(shutil.copytree(generate.coco_collection(size).path, folder / "collection"))
    names = sorted({row["label"] for row in rows("pascal")})
    searchers = copy._engine.searchers
    scores = searchers.snapshot().images.vectors[1 : LABELLED + 1] @ searchers.encoder().encode_texts(names).T
    nearest = (scores - scores.mean(axis=0)).argmax(axis=1)
    for number, name in enumerate(names):
        copy.label([f"{item}.jpg" for item in np.flatnonzero(nearest == number)], add=[name])
    lines = (f"{names[label]} {item % 9}\t{item}.jpg\t1\n" for item, label in enumerate(nearest))
    (folder / "clicks.tsv").write_text("query\tid\tclicks\n" + "".join(lines))
    (folder / "new").mkdir()
    shutil.copy(PHOTO, folder / "new")
    (folder / "new/feed.csv").write_text("id,title,price\n" + "".join(f"p{n},Product {n % 9},5\n" for n in range(100)))
    (folder / "delta.csv").write_text("id,price\n" + "".join(f"p{n},7\n" for n in range(100)))
    return copy, folder


def commands(copy, folder, size):
    trainings = {
        f"train, {kind}": [
            *("train", "--method", method, "--from", "labels", "--name", kind),
            *(f"--set={name}={value}" for name, value in settings.items()),
        ]
        for kind, (method, settings) in MODELS.items()
    }
    steps = {
        "status": ["status"],
        "search": ["search", TEXT],
        "search --image --box": ["search", "--image", PHOTO, "--box", "0,0,0.5,0.5"],
        "search --facet --sort": ["search", TEXT, "--facet", "year", "--sort", "shelf"],
        "complete": ["complete", "do"],
        "label": ["label", "Berta", "7.jpg"],
        "mark": ["mark", TEXT, "--wrong", "8.jpg"],
        "index, one new photo": ["index", folder / "new"],
        "remove that source": ["remove", "new"],
        "index, a table of 100": ["index", folder / "new/feed.csv", "--column", "image="],
        "index --partial, 100 rows": ["index", folder / "delta.csv", "--partial"],
        "index, nothing changed": ["index", generate.coco_source(size), "--encoder", DEFAULT_ENCODER],
        "tag, one item": ["tag", "7.jpg"],
        "export": ["export", folder / "out.parquet"],
        "copy": ["copy", folder / "backup"],
        **trainings,
        "models use, zero-shot": ["models", "use", "zero-shot"],
        "train, clicks": ["train", "--clicks", folder / "clicks.tsv", "--from", "clicks", "--name", "clicks"],
        "evaluate": ["evaluate", "--model", "projector"],
        "report": ["report"],
    }
    for kind in (*MODELS, "clicks"):
        steps[f"models use, {kind}"] = ["models", "use", kind]
    for name, arguments in steps.items():
        took, _, private, _ = run(*CROSSLENS, *arguments, "-c", copy.path)
        yield f"`{name}`", f"{took:.1f} s, {private:.0f} MB"


def python_calls(copy, new_text):
    def by_model(kind):
        return lambda n: copy.search(new_text(), model=kind)

    return {
        **{f"search(model={kind})": by_model(kind) for kind in ("zero-shot", *MODELS, "clicks")},
        "search(where=)": lambda n: copy.search(new_text(), where=f"year={2000 + n}"),
        "search(facets=, sort=)": lambda n: copy.search(new_text(), facets=["year"], sort="shelf"),
        "search, with a year and a not": lambda n: copy.search(f"{new_text()} in {2000 + n} not red"),
        "search, misspelt": lambda n: copy.search(f"prodcut {new_text()}"),
        "search, a concept": lambda n: copy.search(f"Berta {new_text()}"),
        "search(like=)": lambda n: copy.search(like=f"{n}.jpg"),
        "complete()": lambda n: copy.complete(new_text()[:3]),
        "browse()": lambda n: copy.browse(k=60),
        "status()": lambda n: copy.status(),
        "to_confirm()": lambda n: copy.to_confirm("Berta"),
        "label, then search": lambda n: (copy.label([f"{n}.jpg"], add=["Berta"]), copy.search("Berta")),
        "mark, then search": lambda n: (copy.mark(TEXT, wrong=[f"{n}.jpg"]), copy.search(TEXT)),
        "update, then search": lambda n: (copy.update(f"{n}.jpg", keywords=[f"word{n}"]), copy.search(TEXT)),
        "delete and revert": lambda n: (copy.delete(f"{n}.jpg"), copy.revert(f"{n}.jpg")),
    }


def routes(copy, new_text):
    client = TestClient(create_app(copy), base_url="http://localhost")

    def get(path, **parameters):
        return client.get(path, params=parameters).raise_for_status()

    def send(method, path, **body):
        return client.request(method, path, json=body).raise_for_status()

    def click(n):
        target = {"object": {"object_id": f"{n}.jpg"}}
        return send(
            "POST", "/api/events", action_name="click", query_id=f"q{n}", user_query=TEXT, event_attributes=target
        )

    def upload(n):
        added = send("POST", "/api/items", image=base64.b64encode(PHOTO.read_bytes()).decode()).json()
        send("DELETE", f"/api/items/{added['key']}")

    return {
        "GET /api/search": lambda n: get("/api/search", q=new_text()),
        **{f"GET {path}": lambda n, path=path: get(path) for path in ("/api/items", "/api/pulse", "/api/report")},
        "GET /api/labels.csv": lambda n: get("/api/labels.csv"),
        "POST /api/events": click,
        "POST /api/labels": lambda n: send("POST", "/api/labels", ids=[f"{n}.jpg"], add=["y"]),
        "POST /api/marks": lambda n: send("POST", "/api/marks", query="a cow", right=[f"{n}.jpg"]),
        "PATCH /api/items": lambda n: send("PATCH", f"/api/items/{n + 1}", keywords=[f"other{n}"]),
        "POST /api/items, then DELETE": upload,
    }


def calls(copy):
    """Warm calls. Each text is new, so that it is encoded."""
    copy.models.use("zero-shot")
    texts = list(dict.fromkeys(" ".join(row["captions"][0].split()[:6]) for row in rows("pascal")))
    for name, call in (python_calls(copy, texts.pop) | routes(copy, texts.pop)).items():
        took = side_by_side({name: call}, list(range(10)), rounds=1)[name]
        yield f"`{name}`", f"{1000 * took:.0f} ms"


def main(sizes=SIZES):
    for size in sizes:
        copy, folder = prepared(size)
        table(f"Everything, on {size:,} items", ["Work", "Time"], chain(commands(copy, folder, size), calls(copy)))
        shutil.rmtree(folder)
