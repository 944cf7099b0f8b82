"""Reads the files that word2vec writes: a line with two counts, then each word with its vector."""

import gzip
from collections.abc import Iterator
from io import BufferedIOBase
from itertools import islice

import numpy as np

from crosslens.records import Floats


def read_word2vec(path: str, limit: int) -> tuple[list[str], Floats]:
    """Return the first `limit` words and their vectors. A `.bin` file is binary, and any file may be gzipped."""
    name = path.lower()
    rows_of = _binary_rows if name.removesuffix(".gz").endswith(".bin") else _text_rows
    with gzip.open(path) if name.endswith(".gz") else open(path, "rb") as file:
        count, width = map(int, file.readline().split())
        count = min(count, limit)
        rows = list(islice(rows_of(file, width), count))
    if len(rows) < count or any(len(vector) != width for _, vector in rows):
        raise ValueError(f"it does not hold the {count:,} vectors of {width} numbers that its first line promises")
    return [word.decode(errors="replace") for word, _ in rows], np.stack([vector for _, vector in rows])


def _text_rows(file: BufferedIOBase, width: int) -> Iterator[tuple[bytes, Floats]]:
    for line in file:
        word, *numbers = line.rstrip().split(b" ")
        yield word, np.array(numbers, np.float32)


def _binary_rows(file: BufferedIOBase, width: int) -> Iterator[tuple[bytes, Floats]]:
    while True:
        word = bytearray()
        while (byte := file.read(1)) != b" ":
            if not byte:
                return
            word += byte
        yield bytes(word.lstrip(b"\n")), np.frombuffer(file.read(4 * width), "<f4")
