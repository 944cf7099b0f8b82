"""The real data that benchmarks, calibration and some tests read. None of it ships with the project."""

import functools
import json
import os
import shutil
from pathlib import Path

import numpy as np

from crosslens import Collection
from crosslens.encoders import hub, load_encoder, name_encoder

DATA = Path(os.environ.get("CROSSLENS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
WORK = Path(os.environ.get("CROSSLENS_BENCHMARK_WORK", Path(__file__).parents[1] / ".benchmarks")).resolve()


def rows(dataset, split=None):
    """Return a data set's metadata rows, each with the `path` of its image."""
    found = map(json.loads, (DATA / dataset / "metadata.jsonl").read_text().splitlines())
    return [row | {"path": DATA / dataset / row["file_name"]} for row in found if split in (None, row["split"])]


@functools.cache
def collection(dataset):
    """Return a data set indexed with its words. It is kept between runs, since encoding takes minutes."""
    source = DATA / dataset / "catalogue.csv" if dataset == "shop" else DATA / dataset
    indexed = Collection(WORK / dataset)
    indexed.index(source)
    return indexed


@functools.cache
def photos(dataset):
    """Return a data set's images alone, as a folder of photos with no words."""
    indexed = Collection(WORK / f"{dataset}-photos")
    indexed.index(DATA / dataset / "images")
    return indexed


def photo_folder(name, paths):
    """Return a collection of links to some photos, which is kept between runs."""
    folder = WORK / name / "photos"
    folder.mkdir(parents=True, exist_ok=True)
    for path in map(Path, paths):
        if not (folder / path.name).exists():
            (folder / path.name).symlink_to(path)
    indexed = Collection(WORK / name / "collection")
    indexed.index(folder)
    return indexed


def labelled(indexed, dataset, splits=("train", "val", "test")):
    """Return a data set's label names, its items' ascending keys in a collection, and (label, item) relevance."""
    labels = {
        row["path"].name: row.get("labels", [row.get("label")]) for row in rows(dataset) if row["split"] in splits
    }
    own = {item.key: labels[Path(item.path).name] for item in indexed.items() if Path(item.path).name in labels}
    names = sorted({name for some in own.values() for name in some})
    return names, np.array(list(own)), np.array([[name in some for some in own.values()] for name in names])


@functools.cache
def default_encoder(preset="default"):
    encoder = load_encoder(*name_encoder(None), preset)
    encoder.prepare()
    return encoder


def transformers_folder():
    """Return the default model's folder, with the extra tokenizer files that transformers wants."""
    return hub.fetch(hub.DEFAULT_ENCODER, hub.DEFAULT_REVISION, ["*.json", "*.model", "*.safetensors"])


def encoded(dataset, split=None):
    """Return a data set's items, their image vectors, and an array of caption vectors for each."""
    indexed = collection(dataset)
    snapshot = indexed._engine.searchers.snapshot()
    items = [item for item in indexed.items() if split in (None, item.fields.get("split"))]
    captions = [snapshot.captions.vectors[snapshot.caption_items == item.key] for item in items]
    return items, snapshot.images.vectors[[item.key for item in items]], captions


def fresh(name):
    """Return an empty work folder."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    (WORK / name).mkdir(parents=True)
    return WORK / name
