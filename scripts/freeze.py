"""`python -m scripts.freeze FOLDER` makes the contents of a fixture in `tests/frozen/`: tiny collections of generated
images with a model of each kind, and what their searches gave. Paths are stored, so choose a neutral folder.
Pack the JSON files and the collections, without their caches.
"""

import json
import sys
from pathlib import Path

from crosslens import Collection, encoders
from tests import tiny_models
from tests.fakes import film, load_fake
from tests.web import web_site
from tests.worlds import click_log, labelled_folder

SMALL = {"hidden": 16, "width": 8, "epochs": 5}
MODELS = {
    "blend": {"learn_from": "labels"},
    "dscmr": {"settings": SMALL},
    "itq": {"bits": 16},
    "residual": {"settings": {"epochs": 1}},
    "adapter": {},
    "rcca": {"settings": {"size": 4, "epochs": 1}},
    "amc": {"settings": {"size": 4, "epochs": 1}},
    "attentive": {"settings": {"size": 4, "epochs": 1}},
    "facets": {},
}


def record(folder, collection, model):
    hits = [[hit.id, hit.score] for hit in collection.search("lime thing", model=model, k=99)]
    (folder / f"{collection.path.name}.{model}.json").write_text(json.dumps(hits))


def tuned(folder):
    collection = Collection(folder / "tuned")
    collection.index(
        folder / "photos", encoder=f"{tiny_models.resnet(folder / 'resnet')}+{tiny_models.bert(folder / 'bert')}"
    )
    record(folder, collection, collection.train("dscmr", finetune=1, name="tuned", settings=SMALL).name)


def plain(folder, methods):
    encoders.load_encoder, collection = load_fake, Collection(folder / "plain")
    if not collection.encoder:
        collection.index(labelled_folder(folder / "photos", 36))
        collection.import_clicks(click_log(folder / "log.tsv", 36))
        collection.label(["1.png"], add=["favourite"])
        collection.update("2.png", keywords=["edited"], fields={"price": 3})
        collection.delete("3.png")
        collection.tag(["4.png"])
        record(folder, collection, "zero-shot")
    for method in methods:
        collection.models.use("zero-shot")
        record(folder, collection, collection.train(method, name=method, **MODELS[method]).name)
    collection.models.use("blend")


def shop(folder):
    """Has what format 2 added: variants, several pictures, a video, a download, an upload in the trash, and marks."""
    collection = Collection(folder / "shop")
    film(folder / "films" / "clip.mp4", ("yellow", 2), ("green", 2))
    collection.index(folder / "films")
    with web_site() as site:
        site.pages["/a.png"] = (folder / "photos" / "7.png").read_bytes()
        rows = ["s,0.png,Lime cap,9.5,cap", "s,1.png,Lime cap,9.5,cap", "m,0.png,Lime cap,12,cap", "bare,,A thing,1,"]
        feed = folder / "photos" / "feed.csv"
        feed.write_text("\n".join(["id,image,title,price,group", *rows, f"web,{site.url}/a.png,Hat,3,"]))
        collection.index(feed, allow_private=True)
    collection.delete(collection.add((folder / "photos" / "5.png").read_bytes(), id="upload").id)
    collection.mark("lime thing", right=["web"], wrong=["bare"])
    record(folder, collection, "zero-shot")


if __name__ == "__main__":
    real_encoder = encoders.load_encoder
    plain(Path(sys.argv[1]), MODELS)
    shop(Path(sys.argv[1]))
    encoders.load_encoder = real_encoder
    tuned(Path(sys.argv[1]))
