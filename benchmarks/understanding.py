"""Whether negations are obeyed, and whether captions that have one fare as well as when they are taken literally."""

import itertools
import re

import numpy as np

from benchmarks.data import collection, labelled, photo_folder, photos, rows
from benchmarks.measure import table

SHIRTLESS = ("a man with no shirt", "a man without a shirt", "boy with no shirt")
PRODUCTS = {
    "shirt without checks": ("shirt", "check"),
    "men shirt not blue": ("men shirt", "blue"),
    "watch not black": ("watch", "black"),
    "shoes without sports": ("shoes", "sport"),
}


def precisions(indexed, text, is_right):
    """Return the share of the first ten hits that are right, taken literally and by default."""
    return [
        np.mean([is_right(hit) for hit in indexed.search(text, literal=literal, model="zero-shot")])
        for literal in (True, False)
    ]


def objects():
    """Ask for one COCO label without another that often comes with it."""
    names, keys, has = labelled(photos("coco"), "coco")
    for wanted, unwanted in itertools.permutations(range(len(names)), 2):
        if has[wanted].sum() >= 40 and 0.3 < has[unwanted][has[wanted]].mean() < 0.7:
            right = set(keys[has[wanted] & ~has[unwanted]].tolist())
            yield precisions(photos("coco"), f"{names[wanted]} without {names[unwanted]}", lambda hit: hit.key in right)


def products():
    for text, (wanted, unwanted) in PRODUCTS.items():

        def is_right(hit):
            title = hit.captions[0].lower()
            return unwanted not in title and all(re.search(rf"\b{word}", title) for word in wanted.split())

        yield precisions(collection("shop"), text, is_right)


def shirtless():
    tested = rows("flickr8k", "test")
    indexed = photo_folder("flickr8k-test", [row["path"] for row in tested])
    says_so = re.compile(r"shirtless|no shirt|without a shirt|bare.?chest|topless|swim(ming)? trunks", re.I)
    right = {row["path"].name for row in tested if any(map(says_so.search, row["captions"]))}
    for text in SHIRTLESS:
        yield [f'Flickr8k, no captions: "{text}"', *precisions(indexed, text, lambda hit: hit.id in right)]


def main():
    lines = []
    for name, found in (("COCO, no captions: A without B", list(objects())), ("Shop titles", list(products()))):
        lines.append([f"{name}, {len(found)} queries", *np.mean(found, axis=0).tolist()])
    table("Precision@10 of negations", ["Queries", "`--literal`", "Default"], [*lines, *shirtless()])
