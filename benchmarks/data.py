"""The real data that benchmarks, calibration and some tests read. None of it ships with the project."""

import json
import os
from pathlib import Path

from crosslens import Collection

DATA = Path(os.environ.get("CROSSLENS_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")).resolve()
WORK = Path(os.environ.get("CROSSLENS_BENCHMARK_WORK", Path(__file__).parents[1] / ".benchmarks")).resolve()


def rows(dataset, split=None):
    """Return a data set's metadata rows, each with the `path` of its image."""
    found = map(json.loads, (DATA / dataset / "metadata.jsonl").read_text().splitlines())
    return [row | {"path": DATA / dataset / row["file_name"]} for row in found if split in (None, row["split"])]


def collection(dataset):
    """Return a data set indexed with its words. It is kept between runs, since encoding takes minutes."""
    source = DATA / dataset / "catalogue.csv" if dataset == "shop" else DATA / dataset
    indexed = Collection(WORK / dataset)
    indexed.index(source)
    return indexed
