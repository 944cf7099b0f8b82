"""Large inputs without hours of encoding: mixed and perturbed real vectors, generated words, and tiny files."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from benchmarks.data import DATA, WORK, encoded, fresh, photos
from crosslens import Collection
from crosslens.encoders.base import unit
from crosslens.encoders.hub import DEFAULT_ENCODER
from crosslens.files import built_once, cached_arrays
from crosslens.regions import Regions
from crosslens.store.vectors import EncodedImage

SHARD = 50_000


def write_shard(folder, number, rows, images, texts=None):
    """Write rows and their vectors in clip-retrieval's layout."""
    for name, vectors in (("metadata", None), ("img_emb", images), ("text_emb", texts)):
        if name == "metadata" or vectors is not None:
            (folder / name).mkdir(parents=True, exist_ok=True)
        if vectors is not None:
            np.save(folder / name / f"{name}_{number:03}.npy", vectors.astype(np.float16))
    pyarrow.parquet.write_table(pa.Table.from_pylist(rows), folder / "metadata" / f"metadata_{number:03}.parquet")


@functools.cache
def _real():
    sets = [encoded(name, "train") for name in ("coco", "flickr8k", "pascal")]
    words = [item.captions[0].split() for items, _, _ in sets for item in items]
    return (
        words,
        np.concatenate([images for _, images, _ in sets]),
        np.stack([texts[0] for *_, all_ in sets for texts in all_]),
    )


def _mixer(random, size, count):
    """Return the rows that each of `count` new vectors mixes, and a function that mixes them."""
    parents = random.integers(size, size=(2, count))
    share = random.uniform(0.5, 1, (count, 1)).astype(np.float32)

    def mixed(real):
        _, spread, axes = np.linalg.svd((real - real.mean(axis=0)) / np.sqrt(len(real)), full_matrices=False)
        noise = random.standard_normal((count, len(axes)), np.float32) * spread @ axes
        return unit(share * real[parents[0]] + (1 - share) * real[parents[1]] + 0.4 * noise)

    return parents, mixed


def shard(first, count, *, captions):
    """Each item mixes two real training images, and its caption splices theirs. The noise has the real covariance."""
    words, images, texts = _real()
    parents, mixed = _mixer(np.random.default_rng(first), len(images), count)
    rows = [{"image_path": f"{number}.jpg", "year": 2000 + number % 25} for number in range(first, first + count)]
    if captions:
        for row, one, other in zip(rows, *parents, strict=True):
            row["caption"] = " ".join([*words[one][:7], *words[other][-4:], row["image_path"][:-4]])
    return rows, mixed(images), mixed(texts) if captions else None


def coco_mixes(seed, count):
    """Return vectors that are mixed as `shard`'s are, from COCO's photos alone, which take far less time to encode."""

    def encode():
        return {"vectors": photos("coco")._engine.searchers.snapshot().images.vectors[1:]}

    real = cached_arrays("coco-vectors", encode, WORK)["vectors"]
    return _mixer(np.random.default_rng(seed), len(real), count)[1](real)


def coco_source(size):
    """Return a source of such vectors, kept between runs. Each has one of 25 years, and one of 1,000 shelves."""

    def write(folder):
        for number, first in enumerate(range(0, size, SHARD)):
            places = range(first, min(first + SHARD, size))
            rows = [{"image_path": f"{n}.jpg", "year": 2000 + n % 25, "shelf": n % 1000} for n in places]
            write_shard(folder, number, rows, coco_mixes(first, len(rows)))

    return built_once(WORK / f"coco-mixes-{size}", write)


def coco_collection(size):
    """Return a collection of that source, which is kept between runs."""
    collection = Collection(WORK / f"coco-collection-{size}")
    if collection.status().items != size:
        collection.index(coco_source(size), encoder=DEFAULT_ENCODER)
    return collection


def large_collection(size, *, captions=False):
    """Return a generated collection, which is kept between runs."""
    name = f"generated-{size}{'-captions' * captions}"
    collection = Collection(WORK / name / "collection")
    if collection.status().items != size:
        source = WORK / name / "vectors"
        for number, first in enumerate(range(0, size, SHARD)):
            write_shard(source, number, *shard(first, min(SHARD, size - first), captions=captions))
        collection.index(source, encoder=DEFAULT_ENCODER)
    return collection


def tiny_files(count):
    """Return a folder of copies of one 8×8 image, 1,000 to a subfolder."""
    folder = WORK / f"tiny-{count}"
    if not (folder / f"{(count - 1) // 1000}" / f"{count - 1}.png").exists():
        Image.new("RGB", (8, 8), "teal").save(WORK / "tiny.png")
        content = (WORK / "tiny.png").read_bytes()
        for number in range(count):
            (folder / f"{number // 1000}").mkdir(parents=True, exist_ok=True)
            (folder / f"{number // 1000}" / f"{number}.png").write_bytes(content)
    return folder


def camera_jpegs(count):
    """Return a folder of 4000×3000 JPEGs, each a mosaic of real photos, so that it has a photo's detail throughout."""
    folder = WORK / f"camera-{count}"
    if not (folder / f"{count - 1}.jpg").exists():
        fresh(folder.name)
        tiles = [
            Image.open(path).convert("RGB").resize((400, 300))
            for path in sorted((DATA / "coco/images").iterdir())[:400]
        ]
        random = np.random.default_rng(0)
        for number in range(count):
            mosaic = Image.new("RGB", (4000, 3000))
            for place, tile in enumerate(random.choice(len(tiles), 100)):
                mosaic.paste(tiles[tile], (place % 10 * 400, place // 10 * 300))
            mosaic.save(folder / f"{number}.jpg", quality=92)
    return folder


def with_regions(size):
    """Return a generated collection whose items have regions and three fields, which is kept between runs.

    An item has the regions of the nearest real photo, with an eighth of the signs flipped.
    """
    name = f"generated-{size}-regions"
    collection = Collection(WORK / name / "collection")
    if collection.status().items == size and collection._engine.searchers.snapshot().regions:
        return collection
    for number, first in enumerate(range(0, size, SHARD)):
        rows, images, _ = shard(first, min(SHARD, size - first), captions=False)
        random = np.random.default_rng(first)
        for row, brand, price in zip(rows, random.zipf(1.5, len(rows)), random.lognormal(3, 1, len(rows)), strict=True):
            row |= {"brand": f"brand {brand % 500}", "price": round(price, 2)}
        write_shard(WORK / name / "vectors", number, rows, images)
    collection.index(WORK / name / "vectors", encoder=DEFAULT_ENCODER)

    real = photos("coco")._engine.searchers.snapshot()
    stored = real.vectors.blobs_of("items", "regions", np.flatnonzero(real.present))
    wholes, blobs = real.images.rows(np.array(list(stored))), list(stored.values())
    snapshot, random = collection._engine.searchers.snapshot(), np.random.default_rng(0)
    for keys in np.array_split(np.flatnonzero(snapshot.present), max(size // 2000, 1)):
        vectors = snapshot.images.rows(keys)
        regions = Regions.loads(
            real.vectors.region_sizes(), [blobs[row] for row in (vectors @ wholes.T).argmax(axis=1)]
        )
        flips = random.integers(2**64, size=(3, *regions.codes[:, 0].shape), dtype=np.uint64)
        regions.codes[:, 0] ^= np.bitwise_and.reduce(flips)
        # In a new collection of ready vectors, an item's segment has the item's own key.
        encoded = zip(keys.tolist(), vectors, regions.dumps(), strict=True)
        with snapshot.store.transaction():
            snapshot.vectors.add_images({key: EncodedImage(whole[None], None, codes) for key, whole, codes in encoded})
    collection._engine.tidy_up()
    return collection
