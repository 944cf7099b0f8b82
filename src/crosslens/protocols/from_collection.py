"""A collection's cached vectors as a data set."""

import functools
import unicodedata
from collections.abc import Callable

import numpy as np

from crosslens.encoders.base import Encoder, unit
from crosslens.index.snapshot import Snapshot
from crosslens.models.item_inputs import ItemInputs
from crosslens.protocols.dataset import Dataset, multi_hot
from crosslens.protocols.splits import SPLITS, lasting_splits
from crosslens.store.items import item_pages

MAX_UNLABELLED = 50_000
"""Every labelled item is used, and at most this many of the others."""
_LABEL_FORMS = ("{}", "a photo of {}.")  # as a user types it, and as the encoder's training captions say it


def dataset_of(snapshot: Snapshot, encoder: Callable[[], Encoder], *, seed: int = 0, deal: bool = True) -> Dataset:
    """Gather the items that have a label or a caption. Without `deal`, those with no split get an empty one."""
    keys, labels, given, unlabelled = [], [], [], 0
    for page in item_pages(snapshot.database):
        for item in page:
            unlabelled += bool(item.captions and not item.labels)
            if item.key < len(snapshot.present) and (item.labels or (item.captions and unlabelled <= MAX_UNLABELLED)):
                keys.append(item.key)
                labels.append(sorted({unicodedata.normalize("NFKC", label).casefold() for label in item.labels}))
                given.append(item.fields.get("split"))
    flags, names = multi_hot(labels)
    chosen = np.array(keys, np.int64)
    theirs, owners = snapshot.captions_of(chosen)
    spellings = ([form.format(name.replace("_", " ")) for name in names] for form in _LABEL_FORMS)
    prompts = unit(
        np.sum(
            [snapshot.vectors.of_words(texts, lambda new: encoder().encode_texts(new)) for texts in spellings], axis=0
        )
    )
    splits = [str(split) if split in SPLITS else "" for split in given]
    if deal and keys:
        splits = lasting_splits(snapshot.database, keys, labels, given, seed)
    return Dataset(
        keys=chosen,
        images=snapshot.images.rows(chosen),
        labels=flags,
        splits=np.array(splits, str),
        captions=snapshot.captions.rows(theirs).reshape(len(theirs), prompts.shape[1]),
        owners=owners,
        label_names=names,
        label_texts=prompts,
        aligned=True,
        item_inputs=functools.partial(ItemInputs, snapshot, encoder),
    )
