"""Today's code beside the first release, commit 172e13e, which is taken from the repository's history."""

import io
import os
import re
import subprocess
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from benchmarks import generate, serving
from benchmarks.data import DATA, WORK, fresh
from benchmarks.measure import CROSSLENS, run, table
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.files import built_once

RELEASE = "172e13e"
ROOT = Path(__file__).parents[1]
NEW_FILTERS = """
import statistics, sys, time, numpy, crosslens
collection = crosslens.Collection(sys.argv[1])
def took(**options):
    start = time.perf_counter()
    collection.search(vector=numpy.random.standard_normal(768), **options)
    return time.perf_counter() - start
took(where="shelf=1")
print(statistics.median(took(where=f"year={year}") for year in range(2000, 2025)))
"""


def released_source():
    def extract(folder):
        archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=ROOT, capture_output=True, check=True)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder)

    return built_once(WORK / RELEASE, extract) / "src"


@contextmanager
def running(version):
    """Have new processes run one version."""
    source = released_source() if version == "released" else ROOT / "src"
    with mock.patch.dict(os.environ, PYTHONPATH=str(source)):
        yield


def by_version(measure):
    found = []
    for version in ("released", "today"):
        with running(version):
            found.append(measure(version))
    return found


def photos():
    """The release makes no regions."""
    small = fresh("released-photos")
    for path in sorted((DATA / "flickr8k/images").iterdir())[:200]:
        (small / path.name).symlink_to(path)
    warm_up = fresh("released-warm-up")
    (warm_up / path.name).symlink_to(path)
    by_version(lambda _: run(*CROSSLENS, "index", warm_up, "-c", fresh("timed")))
    for name, folder in (("Flickr8k (200)", small), ("12 megapixels (100)", generate.camera_jpegs(100))):
        yield name, *by_version(lambda _: run(*CROSSLENS, "index", folder, "-c", fresh("timed")))


def million():
    source = generate.coco_source(10**6)

    def path(version):
        return WORK / ("coco-collection-1000000" if version == "today" else "released-1000000")

    def command(*arguments):
        return by_version(lambda version: run(*CROSSLENS, *arguments, "-c", path(version)))

    by_version(lambda version: fresh(path(version).name))
    yield "`index`, ready vectors", *command("index", source, "--encoder", DEFAULT_ENCODER)
    filters = by_version(lambda version: run(sys.executable, "-c", NEW_FILTERS, path(version)))
    yield "A vector with a new filter", *((float(output), *memory, "") for _, *memory, output in filters)
    groups = command("duplicates", "--json")
    found = [len(re.findall(r'"id"', output)) for *_, output in groups]
    yield f"`duplicates`, which finds {found[0]:,} and {found[1]:,} items", *groups
    command("tag", "7.jpg")  # which encodes the vocabulary
    yield "`tag`, all", *command("tag")
    by_version(lambda version: run(*CROSSLENS, "index", WORK / "released-warm-up", "-c", path(version)))
    yield "`remove`, a source of one photo", *command("remove", WORK / "released-warm-up")


def server():
    source = generate.coco_source(100_000)

    def serve(version):
        path = fresh("timed")
        run(*CROSSLENS, "index", source, "--encoder", DEFAULT_ENCODER, "-c", path)
        with serving.serving(*CROSSLENS, "serve", "-c", path, "--port") as (client, process):
            seconds = 400 / serving.rate(client, 400)
            memory = process.memory_info()
            return seconds, memory.rss / 1e6, (memory.rss - memory.shared) / 1e6, ""

    yield "400 new texts from 16 clients, 100,000 items", *by_version(serve)


def main(parts=(photos, server, million)):
    lines = (
        [name, *(f"{took:.3g} s, {private:.0f} MB" for took, _, private, _ in runs), f"{runs[0][0] / runs[1][0]:.2f}x"]
        for part in parts
        for name, *runs in part()
    )
    table(f"Against commit {RELEASE}, with peak private memory", ["Work", "Released", "Today", "Ratio"], lines)
