"""Who trains, who validates and who tests."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from crosslens.errors import ModelError
from crosslens.records import Integers, Mask
from crosslens.store import Store
from crosslens.store.splits import Assignment

SPLITS = ("train", "val", "test")
SHARES = (0.7, 0.15, 0.15)
_VALIDATION_SHARE = 0.1


def stratified(
    labels: Sequence[Sequence[str]], known: Sequence[str | None], shares: Sequence[float], seed: int
) -> list[str]:
    """Fill in the unknown splits, so that each class is divided by `shares`. An item's rarest label is its class."""
    sizes = Counter(label for own in labels for label in own)
    classes = [min(own, key=lambda label: (sizes[label], label), default="") for own in labels]
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for name, split in zip(classes, known, strict=True):
        if split:
            counts[name][SPLITS.index(split)] += 1
    filled = list(known)
    for row in np.random.default_rng(seed).permutation(len(filled)).tolist():
        if not filled[row]:
            have = counts[classes[row]]
            neediest = max(range(3), key=lambda part: shares[part] * (sum(have) + 1) - have[part])
            have[neediest] += 1
            filled[row] = SPLITS[neediest]
    return [str(split) for split in filled]


def by_counts(size: int, test: int, train: int | None, seed: int) -> list[str]:
    """Split as hashing papers do: some queries, some training items, and the rest in the gallery only."""
    if test + (train or 1) > size:
        raise ModelError(f"There are only {size:,} items. Lower --test-size or --train-size.")
    ranks = np.random.default_rng(seed).permutation(size).tolist()
    return ["test" if rank < test else "train" if rank < test + (train or size) else "extra" for rank in ranks]


def with_validation(labels: Sequence[Sequence[str]], splits: Sequence[str], seed: int) -> list[str]:
    """If the data comes as training and test only, hold some of the training items out."""
    filled = list(splits)
    if "val" not in filled:
        rows = [row for row, split in enumerate(splits) if split == "train"]
        shares = (1 - _VALIDATION_SHARE, _VALIDATION_SHARE, 0)
        for row, split in zip(
            rows, stratified([labels[row] for row in rows], [None] * len(rows), shares, seed), strict=True
        ):
            filled[row] = split
    return filled


def by_copies(copies: Integers | None, count: int, split: Callable[[list[int]], Sequence[str]]) -> list[str]:
    """Have `split` divide the first row of each set of copies, and give the others the same."""
    _, firsts, sets = np.unique(np.arange(count) if copies is None else copies, return_index=True, return_inverse=True)
    drawn = split(firsts.tolist())
    return [drawn[own] for own in sets.tolist()]


def kept_together(splits: Sequence[str | None], copies: Integers | None) -> list[str | None]:
    """Give each set of copies one split: of those that its rows have, the one that is most seen in training."""
    if copies is None:
        return list(splits)
    having: dict[int, set[str | None]] = defaultdict(set)
    for own, split in zip(copies.tolist(), splits, strict=True):
        having[own].add(split)
    return [next((split for split in SPLITS if split in having[own]), None) for own in copies.tolist()]


def second_half(rows: Mask, labels: Mask, copies: Integers | None) -> Mask:
    """Mark every other one of some rows, class by class, keeping copies together. The first is never marked."""
    sets = np.arange(len(rows)) if copies is None else copies
    _, firsts = np.unique(sets[rows], return_index=True)
    firsts = np.flatnonzero(rows)[firsts]
    # Unlabelled rows come last, so that both halves have labelled ones.
    classes = np.c_[labels, np.ones(len(rows), bool)][firsts].argmax(axis=1)
    return rows & np.isin(sets, sets[firsts[np.argsort(classes, kind="stable")][1::2]])


def lasting_splits(
    store: Store, keys: list[int], labels: Sequence[Sequence[str]], given: Sequence[object], copies: Integers, seed: int
) -> list[str]:
    """Use the items' `split` fields. Any other item is assigned a split for good. Copies are never parted."""
    stored = store.splits.of_items(keys)
    earlier = [stored.get(key, Assignment(b"\xff", "train")) for key in keys]  # else it was deleted meanwhile
    fields = _usable_fields(given, [assignment.picture for assignment in earlier])
    known = kept_together([field or old.split for field, old in zip(fields, earlier, strict=True)], copies)

    def draw(rows: list[int]) -> list[str]:
        return stratified([labels[row] for row in rows], [known[row] for row in rows], SHARES, seed)

    unassigned = store.splits.unassigned(list(stored))
    new = {
        key: Assignment(old.picture, split)
        for key, old, split, field in zip(keys, earlier, by_copies(copies, len(keys), draw), fields, strict=True)
        if key in unassigned and not field
    }
    if new:
        store.splits.assign(new)
        stored = store.splits.of_items(keys)
    own = [field or (stored[key].split if key in stored else None) for key, field in zip(keys, fields, strict=True)]
    final = [split or "train" for split in kept_together(own, copies)]
    return by_copies(
        copies, len(keys), lambda rows: with_validation([labels[row] for row in rows], [final[row] for row in rows], 0)
    )


def _usable_fields(given: Sequence[object], pictures: list[bytes]) -> list[str | None]:
    """Return the splits that the items' own fields decide."""
    fields = [split if isinstance(split, str) and split in SPLITS else None for split in given]
    if "train" not in fields or not {"val", "test"} & set(fields):  # one split alone divides nothing
        fields = [split if split == "test" else None for split in fields]
    if "val" in fields:
        return fields
    # By the picture's hash, so that the choice stays the same as the table grows.
    return [
        "val" if field == "train" and picture[0] < 256 * _VALIDATION_SHARE else field
        for field, picture in zip(fields, pictures, strict=True)
    ]
