"""`python -m scripts.freeze FOLDER` makes the contents of a fixture in `tests/frozen/`: tiny collections of generated
images with a model of each kind, and what their searches gave. Paths are stored, so choose a neutral folder.
"""

import json
import sys
from pathlib import Path

from crosslens import Collection, encoders
from tests import tiny_models
from tests.fakes import load_fake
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


if __name__ == "__main__":
    real_encoder = encoders.load_encoder
    plain(Path(sys.argv[1]), MODELS)
    encoders.load_encoder = real_encoder
    tuned(Path(sys.argv[1]))
