"""Ready vectors in clip-retrieval's layout: `img_emb/*.npy`, `metadata/*.parquet` and perhaps `text_emb/*.npy`."""

import re
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from crosslens.errors import SourceError
from crosslens.records import Floats


def holds_vectors(location: str) -> bool:
    """Say whether a folder has this layout."""
    return any(Path(location, "img_emb").glob("*.npy"))


class VectorShard(NamedTuple):
    """The files that share a number."""

    images: _Array
    texts: _Array | None
    table: Path


class VectorSet:
    """A folder of ready vectors. `parts` are keyed by the path of their image array."""

    def __init__(self, location: str) -> None:
        images, texts, tables = (
            _by_number(Path(location), pattern) for pattern in ("img_emb/*.npy", "text_emb/*.npy", "metadata/*.parquet")
        )
        if len(images) == len(tables) == 1 and len(texts) <= 1:  # nothing can be mismatched
            tables, texts = (dict(zip(images, files.values(), strict=False)) for files in (tables, texts))
        if not images or tables.keys() != images.keys() or (texts and texts.keys() != images.keys()):
            raise SourceError(
                f"{location} needs one file in metadata/ (and text_emb/, if used) for each in img_emb/, "
                "with the same number in its name."
            )
        self.parts = {
            str(path): VectorShard(_Array(path), _Array(texts[number]) if texts else None, tables[number])
            for number, path in images.items()
        }
        widths = {part.images.shape[1] for part in self.parts.values()}
        if len(widths) > 1 or any(part.texts and part.texts.shape != part.images.shape for part in self.parts.values()):
            raise SourceError(f"The arrays in {location} differ in shape. They must all come from one run.")
        self.width = widths.pop()


def _by_number(folder: Path, pattern: str) -> dict[object, Path]:
    """Key files by the numbers in their names, so that `img_emb_10` goes with `metadata_0010`."""
    found: dict[object, Path] = {}
    for path in sorted(folder.glob(pattern)):
        if not path.name.startswith("."):
            numbers = tuple(int(digits) for digits in re.findall(r"\d+", path.stem))
            key = numbers or path.stem.removeprefix(path.parent.name)
            if key in found:
                raise SourceError(f"{found[key]} and {path.name} have the same number. Rename one.")
            found[key] = path
    return found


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
        self.path = path
        self.shape: tuple[int, int] = array.shape
        order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
        self._layout = (array.dtype, array.offset, order)

    def __getitem__(self, rows: list[int]) -> Floats:
        dtype, offset, order = self._layout
        return np.asarray(np.memmap(self.path, dtype, "r", offset, self.shape, order)[rows], np.float32)
