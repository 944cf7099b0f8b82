"""The real data that benchmarks, calibration and some tests read. None of it ships with the project."""

import functools
import json
import os
import shutil
from pathlib import Path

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
