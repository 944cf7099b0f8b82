"""Popcount kernels over packed codes.

Codes are stored in tiles shaped (tile, word, lane), so that one vector instruction compares the same word
of many codes. A query is shaped (plane, word): plane p counts 2^p times, which lets a few bits of each
query coordinate weigh the stored signs. A plain Hamming query has one plane.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.bits import PackedBits
from crosslens.compiled import CORES, kernel, pool, popcount
from crosslens.index.tiles import LANES, Scales
from crosslens.records import Floats, Integers, Mask

_KEY_BITS = 32
_EMPTY = np.iinfo(np.int64).max
_WORDS_FOR_A_THREAD = 2_000_000  # below this, waking a thread takes longer than the scan


@kernel
def _tile_distances(tile: PackedBits, query: PackedBits, out: Integers) -> int:
    """Fill in a tile's distances, and return the least."""
    out[:] = 0
    for word in range(len(tile)):
        codes = tile[word]
        for plane in range(len(query)):
            query_word = query[plane, word]
            for lane in range(LANES):
                out[lane] += np.int64(popcount(codes[lane] ^ query_word)) << plane
    least = out[0]
    for lane in range(LANES):
        least = min(least, out[lane])
    return int(least)


@kernel
def _least_of_one_word(codes: PackedBits, query_word: Any) -> int:
    least = np.uint64(64)
    for lane in range(LANES):
        least = min(least, popcount(codes[lane] ^ query_word))
    return int(np.int64(least))


@kernel
def _replace_worst(heap: Integers, entry: int) -> None:
    """Replace the root of a max-heap, and sift the new entry down."""
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]  # the larger child, without a branch
        if heap[child] <= entry:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = entry


@kernel
def _scan(first: int, last: int, tiles: PackedBits, queries: PackedBits, allowed: Mask, count: int) -> Integers:
    """Return a heap for each query, whose entries are a distance and a key in one integer."""
    heaps = np.full((len(queries), count), _EMPTY)
    distances = np.empty(LANES, np.int64)
    one_word = queries.shape[1] == queries.shape[2] == 1
    for number in range(first, last):
        for row in range(len(queries)):
            threshold = heaps[row, 0] >> _KEY_BITS
            # Nearly every tile has nothing that could enter the heap, and is done after this test.
            if one_word and _least_of_one_word(tiles[number, 0], queries[row, 0, 0]) >= threshold:
                continue
            start = number * LANES
            if _tile_distances(tiles[number], queries[row], distances) >= threshold:
                continue
            for lane in range(min(LANES, len(allowed) - start)):
                if distances[lane] < threshold and allowed[start + lane]:
                    _replace_worst(heaps[row], distances[lane] << _KEY_BITS | start + lane)
                    threshold = heaps[row, 0] >> _KEY_BITS
    return heaps


def nearest(tiles: PackedBits, queries: PackedBits, count: int, allowed: Mask) -> tuple[Integers, Integers]:
    """Return each query's nearest allowed keys and their distances, exactly. Ties go to the lower key.

    `tiles` holds the codes, `queries` is shaped (query, plane, word), `count` is the most keys to return,
    and `allowed` is a mask over the keys.
    """
    count = min(count, len(allowed))
    tile_count = min(len(tiles), math.ceil(len(allowed) / LANES))
    heaps = _in_threads(_scan, tile_count, queries.size, tiles, queries, allowed, count)
    entries = np.sort(np.concatenate(heaps, axis=1), axis=1)[:, :count]
    entries = entries[:, entries[0] != _EMPTY]
    return entries & ((1 << _KEY_BITS) - 1), entries >> _KEY_BITS


@kernel
def _products(
    first: int, last: int, tiles: PackedBits, query: PackedBits, scales: Scales, agreed: int, unit: float, out: Floats
) -> None:
    distances = np.empty(LANES, np.int64)
    for number in range(first, last):
        _tile_distances(tiles[number], query, distances)
        own_scales, own_out = scales[number * LANES :], out[number * LANES :]
        for lane in range(LANES):
            own_out[lane] = np.float32(np.int32(agreed - 2 * distances[lane])) * unit * np.float32(own_scales[lane])


def scaled_products(tiles: PackedBits, query: PackedBits, scales: Scales, agreed: int, unit: np.float32) -> Floats:
    """Return (`agreed` − 2 × distance) × `unit` × scale, for every code."""
    out = np.empty(len(tiles) * LANES, np.float32)
    _in_threads(_products, len(tiles), query.size, tiles, query, scales, agreed, unit, out)
    return out


def _in_threads(scan: Callable[..., Any], tile_count: int, query_words: int, *arguments: Any) -> list[Any]:
    """Share the tiles out. `scan` takes the first of its tiles, the one after its last, and the arguments."""
    threads = max(1, min(CORES, tile_count * LANES * query_words // _WORDS_FOR_A_THREAD))
    bounds = [tile_count * part // threads for part in range(threads + 1)]
    futures = [pool().submit(scan, bounds[part], bounds[part + 1], *arguments) for part in range(1, threads)]
    return [scan(0, bounds[1], *arguments), *(future.result() for future in futures)]


@kernel
def all_distances(tiles: PackedBits, queries: PackedBits, size: int) -> NDArray[np.uint16]:
    """Return the distance from each query to each of the first `size` codes."""
    found = np.empty((len(queries), size), np.uint16)
    distances = np.empty(LANES, np.int64)
    for row in range(len(queries)):
        for number in range(len(tiles)):
            _tile_distances(tiles[number], queries[row], distances)
            out = found[row, number * LANES :]
            for lane in range(min(LANES, len(out))):
                out[lane] = distances[lane]
    return found
