"""Wrong labels on purpose, as papers on noisy labels make them."""

from dataclasses import replace

import numpy as np

from crosslens.evaluation.dataset import Dataset


def with_label_noise(data: Dataset, share: float, seed: int) -> Dataset:
    """Give a share of the labelled training and validation items as many labels again, drawn from those they lack.

    Validation items are included, since an owner whose labels are wrong has no clean ones to choose by.
    """
    random, labels = np.random.default_rng(seed), data.labels.copy()
    for split in ("train", "val"):
        rows = np.flatnonzero(data.labelled & (data.splits == split))
        for row in random.permutation(rows)[: round(share * len(rows))]:
            if len(others := np.flatnonzero(~labels[row])):
                drawn = random.permutation(others)[: labels[row].sum()]
                labels[row] = np.isin(np.arange(labels.shape[1]), drawn)
    return replace(data, labels=labels)
