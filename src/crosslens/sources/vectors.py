"""Ready vectors in clip-retrieval's layout: `img_emb/*.npy`, `metadata/*.parquet` and perhaps `text_emb/*.npy`."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from crosslens.errors import SourceError
from crosslens.records import Entry, Floats
from crosslens.sources.options import SourceOptions
from crosslens.sources.stamps import stamp_of


def holds_vectors(location: str) -> bool:
    """Say whether a folder has this layout."""
    return any(Path(location, "img_emb").glob("*.npy"))


class Shards:
    """The numbered files of a set of vectors, matched in order of name."""

    def __init__(self, location: str) -> None:
        self.paths, texts, self.tables = (
            sorted(path for path in Path(location).glob(pattern) if path.name[0] != ".")
            for pattern in ("img_emb/*.npy", "text_emb/*.npy", "metadata/*.parquet")
        )
        if len(self.tables) != len(self.paths) or len(texts) not in (0, len(self.paths)):
            raise SourceError(f"{location} needs one file in metadata/ (and text_emb/, if used) for each in img_emb/.")
        self._images, self._texts = list(map(_Array, self.paths)), list(map(_Array, texts))
        shapes = [array.shape for array in self._images]
        self.sizes, self.width = [rows for rows, _ in shapes], shapes[0][1]
        if {width for _, width in shapes} != {self.width} or [array.shape for array in self._texts] not in ([], shapes):
            raise SourceError(f"The arrays in {location} differ in shape. They must all come from one run.")

    def rows(self, shard: int, rows: list[int]) -> tuple[Floats, Floats | None]:
        """Return some image vectors and, if the set has them, their captions' vectors."""
        return self._images[shard][rows], self._texts[shard][rows] if self._texts else None


class _Array:
    """A `.npy` file, mapped only while it is read. Its header is parsed once, which threads cannot do safely."""

    def __init__(self, path: Path) -> None:
        try:
            array = np.load(path, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise SourceError(f"{path} is not a whole NumPy array ({error}). Export it again.") from error
        if array.ndim != 2 or array.dtype.kind != "f":
            raise SourceError(
                f"{path} holds {array.dtype} shaped {array.shape}. Give one row of floats for each image."
            )
        self.shape: tuple[int, int] = array.shape
        self._map = partial(
            np.memmap, path, array.dtype, "r", array.offset, array.shape, "F" if np.isfortran(array) else "C"
        )

    def __getitem__(self, rows: list[int]) -> Floats:
        return np.asarray(self._map()[rows], np.float32)


def list_vectors(location: str, options: SourceOptions) -> Iterator[Entry]:
    """Yield an entry for each row. Its stamp starts with its shard and row, and its path names no file."""
    import pyarrow.parquet

    from crosslens.sources.columns import Columns
    from crosslens.sources.table import Table, column_name
    from crosslens.sources.values import Conventions

    shards, conventions = Shards(location), Conventions([options.dates, options.decimal or "point"])
    for shard, (array, table, size) in enumerate(zip(shards.paths, shards.tables, shards.sizes, strict=True)):
        rows = dict(Table(table, bool))
        about = pyarrow.parquet.read_metadata(table)
        if about.num_rows != size:
            raise SourceError(f"{array} has {size} rows and {table} has {about.num_rows}. They must match.")
        columns = Columns([column_name(name) for name in about.schema.to_arrow_schema().names], options.columns)
        stamp = stamp_of(os.stat(array))
        for row in range(size):
            cells = rows.get(row + 1, {})
            given_id = columns.single("id", cells)
            name = columns.single("image", cells) or given_id or f"{array.stem}-{row}"
            description = columns.describe(cells, conventions)
            yield Entry(
                os.path.join(location, "img_emb", name.lstrip("/")),
                name,
                f"{shard} {row} {stamp}",
                given_id,
                description,
            )
