"""A collection's cached vectors as a data set."""

import functools
import itertools
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from crosslens.encoders.base import Encoder
from crosslens.encoders.framing import Pixels
from crosslens.errors import ImageError, SourceError
from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.dataset import Dataset, label_prompts, label_vectors, multi_hot
from crosslens.evaluation.splits import SPLITS, lasting_splits
from crosslens.index.duplicates import copy_pairs, linked_groups, similar_pairs
from crosslens.index.snapshot import Snapshot
from crosslens.ingest.stored_images import StoredImage
from crosslens.records import Floats, Integers
from crosslens.search.bm25 import KeywordIndex
from crosslens.search.item_features import ItemFeatures
from crosslens.search.region_scores import RegionScorer
from crosslens.terms import fold

MAX_UNLABELLED = 50_000
"""Every labelled item is used, and at most this many of the others."""
_QUERIES_PER_ITEM = 5
_TWINS = 0.97
_MOST_TWINS, _MOST_TWINS_SHARE = 4, 0.05
"""A look that more pictures share is a kind of thing, such as shirts on white, and must be on both sides of a split."""
_COMPARED_UP_TO = 20_000
_MAX_REGION_WORDS = 512


def dataset_of(
    snapshot: Snapshot, encoder: Callable[[], Encoder], *, seed: int = 0, assign_splits: bool = True
) -> Dataset:
    """Gather the pictures that have a label or a caption. Without `assign_splits`, a split may be empty."""
    labelled = snapshot.mask(snapshot.store.fields.having("label"))
    others = np.flatnonzero(snapshot.mask(snapshot.caption_items) & snapshot.images.live & ~labelled)[:MAX_UNLABELLED]
    keys = []
    labels = []
    given = []
    groups = []
    spellings: dict[str, str] = {}
    for item in snapshot.store.items.stream(np.union1d(np.flatnonzero(labelled & snapshot.images.live), others)):
        keys.append(item.key)
        for label in item.labels:  # Zoë and zoe are one label, which is encoded with its accents
            spellings.setdefault(fold(label), unicodedata.normalize("NFKC", label).casefold())
        labels.append(sorted({spellings[fold(label)] for label in item.labels}))
        groups.append(item.group)
        given.append(item.fields.get("split"))
    flags, names = multi_hot(labels)
    chosen = np.array(keys, np.int64)
    caption_keys, owners = snapshot.captions_of(chosen)
    texts = snapshot.store.captions.read(caption_keys.tolist())
    splits = [str(split) if split in SPLITS else "" for split in given]
    copies = _copies(snapshot, chosen, groups)
    if assign_splits and keys:
        splits = lasting_splits(snapshot.store, keys, labels, given, copies, seed)
    prompts = _vectors_of(label_prompts(names), snapshot, encoder)
    images = _images(chosen, snapshot, encoder)
    region_words: tuple[str, ...] = ()
    region_scores = None
    if snapshot.vectors.region_sizes() and 1 < len(names) <= _MAX_REGION_WORDS and not any(snapshot.space.tuning):
        region_words = tuple(label_prompts(names)[: len(names)])
        scorer = RegionScorer(snapshot, encoder(), region_words, keep=True)
        region_scores = scorer.of_stored("items", chosen, images["images"])
    return Dataset(
        copies=copies,
        region_words=region_words,
        region_scores=region_scores,
        labels=flags,
        splits=np.array(splits, str),
        captions=snapshot.captions.rows(caption_keys).reshape(len(caption_keys), prompts.shape[1]),
        caption_texts=np.array([texts.get(key, "") for key in caption_keys.tolist()], object),
        owners=owners,
        label_names=names,
        label_texts=label_vectors(prompts),
        **images,
    )


def _copies(snapshot: Snapshot, keys: Integers, groups: list[str | None]) -> Integers:
    """Return, for each of the ascending keys, the first row that is a copy of its picture or a variant of it."""
    if any(snapshot.space.tuning) and (untuned := snapshot.store.spaces.active()):
        snapshot = Snapshot(snapshot.store, untuned)  # tuning makes a class's pictures alike, but no more copies
    among, firsts = snapshot.mask(keys), dict[str, int]()
    first_variants = [firsts.setdefault(group, key) if group else key for key, group in zip(keys, groups, strict=True)]
    pairs = [copy_pairs(snapshot, among), [(keys, np.array(first_variants, np.int64))]]
    if len(keys) <= _COMPARED_UP_TO:  # a crop or a retouched copy has another hash
        twins = linked_groups(among, similar_pairs(snapshot.images, among, _TWINS))
        most = max(_MOST_TWINS, len(keys) * _MOST_TWINS_SHARE)
        pairs.append([(group[:-1], group[1:]) for group in map(np.asarray, twins) if len(group) <= most])
    rows = np.arange(len(keys))
    for linked in linked_groups(among, itertools.chain(*pairs)):
        own = np.searchsorted(keys, linked)
        rows[own] = own.min()
    return rows


def clicked_pairs(log: ClickLog, snapshot: Snapshot, encoder: Callable[[], Encoder]) -> Dataset:
    """Give each clicked image its most clicked queries as captions. A tenth of the images are held out."""
    rows = np.flatnonzero(log.clicks > 0)
    rows = rows[np.lexsort((-log.clicks[rows], log.items[rows]))]
    rank_within_item = np.arange(len(rows)) - np.searchsorted(log.items[rows], log.items[rows])
    rows = rows[rank_within_item < _QUERIES_PER_ITEM]
    keys, owners = np.unique(log.items[rows], return_inverse=True)
    return Dataset(
        labels=np.zeros((len(keys), 0), bool),
        splits=np.where(np.arange(len(keys)) % 10 == 0, "val", "train"),
        captions=_vectors_of(log.queries, snapshot, encoder)[log.query_numbers[rows]],
        caption_texts=np.array(log.queries, object)[log.query_numbers[rows]],
        owners=owners,
        label_names=[],
        **_images(keys, snapshot, encoder),
    ).sample(MAX_UNLABELLED)


def _vectors_of(texts: list[str], snapshot: Snapshot, encoder: Callable[[], Encoder]) -> Floats:
    return snapshot.vectors.of_words(texts, lambda new: encoder().encode_texts(new))


def _images(keys: Integers, snapshot: Snapshot, encoder: Callable[[], Encoder]) -> dict[str, Any]:
    def pixels(key: int) -> Pixels:
        store = snapshot.store
        cover = store.items.cover(key) or 0
        if not (image := StoredImage.of(store.listings.get([cover]).get(cover), store.files.content)):
            raise SourceError("An item was deleted while training. Train again.")
        try:
            return image.pixels(encoder().framing, store.items.pictures("items", [key])[key][1])
        except (OSError, ImageError) as error:
            raise SourceError(
                f"Cannot read {image.locator.path} ({error}). Mount it, or run `crosslens index`."
            ) from error

    spec = snapshot.vectors.spec
    return {
        "keys": keys,
        "images": snapshot.images.rows(keys),
        "pixels": pixels,
        "aligned": spec.aligned,
        "bags": spec.counts_words,
        "item_features": functools.partial(ItemFeatures, snapshot, encoder, KeywordIndex(snapshot), keep_vectors=True),
    }
