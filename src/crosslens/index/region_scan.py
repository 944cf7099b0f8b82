"""The compiled form of `regions.deviation_scores`, reduced to each picture's best region or, if `pooled`, two."""

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import PackedBits
from crosslens.compiled import CORES, kernel, pool, popcount
from crosslens.records import Floats

_WORDS_FOR_A_THREAD = 1_000_000


@kernel
def _scan(
    codes: PackedBits, scales: Floats, slots: NDArray[np.int32], query: PackedBits, agreed: int, pooled: bool
) -> Floats:
    _, planes, words, count = codes.shape
    best = np.empty(len(slots), np.float32)
    differing = np.empty(count, np.uint64)
    for place, slot in enumerate(slots):
        differing[:] = 0
        for plane in range(planes):
            shift = np.uint64(planes - 1 - plane)
            for word in range(words):
                row = codes[slot, plane, word]
                low, middle, high = query[0, word], query[1, word], query[2, word]
                for region in range(count):
                    code = row[region]
                    weighted = popcount(code ^ low) + (popcount(code ^ middle) << np.uint64(1))
                    differing[region] += (weighted + (popcount(code ^ high) << np.uint64(2))) << shift
        highest = second = np.float32(-np.inf)
        for region in range(count):
            score = np.float32(agreed - 2 * np.int32(differing[region])) * scales[slot, region]
            second = max(second, min(highest, score))
            highest = max(highest, score)
        best[place] = (highest + second) / 2 if pooled and count > 1 else highest
    return best


def best_scores(
    codes: PackedBits, scales: Floats, slots: NDArray[np.int32], query: PackedBits, agreed: int, pooled: bool
) -> Floats:
    """Score the pictures in `slots` against a query of three planes. `agreed` is the sum if no bit differs."""
    threads = max(1, min(CORES, len(slots) * codes[0].size // _WORDS_FOR_A_THREAD))
    own, *others = np.array_split(slots, threads)
    futures = [pool().submit(_scan, codes, scales, part, query, agreed, pooled) for part in others]
    return np.concatenate([_scan(codes, scales, own, query, agreed, pooled), *(future.result() for future in futures)])
