"""Research data sets as arrays: `.npz`, MATLAB v5 and v7.3, in one file or a folder of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosslens.errors import SourceError
from crosslens.records import Mask

SUFFIXES = (".mat", ".npz")
_TEXT_KINDS = "OUS"  # NumPy's dtype kinds for objects and strings
# The words in an array's name give its role. Labels come first because DSCMR calls them train_img_lab.
_ROLES = {
    "labels": {"lab", "label", "labels", "l", "lall", "category", "categories"},
    "texts": {"txt", "text", "texts", "t", "y", "yall", "tag", "tags", "caption", "captions"},
    "images": {"img", "imgs", "image", "images", "i", "x", "iall", "xall", "index", "fall"},
    "splits": {"split", "splits"},
}
_SPLITS = {
    "train": {"train", "tr", "training"},
    "val": {"val", "valid", "validation"},
    "test": {"test", "te", "query", "testing"},
    "extra": {"db", "database", "retrieval"},
}


@dataclass(frozen=True)
class Features:
    """`images` are features, pixels shaped (n, 3, width, height), or paths. `texts` are features or captions."""

    images: Any
    texts: Any
    labels: Mask
    splits: list[str | None]


def holds_features(path: Path) -> bool:
    """Say whether a path is a feature file, or a folder with some."""
    files = path.iterdir() if path.is_dir() else [path]
    return any(file.suffix.lower() in SUFFIXES for file in files)


def read_features(path: Path) -> Features:
    """Read the file or folder `path`: match its arrays by name, transpose them so that rows are items, and check."""
    parts = {split: _aligned(path, split, arrays) for split, arrays in _arrays_by_split(path).items()}
    if "extra" in parts:  # a hashing database repeats the training items
        seen = {row.tobytes() for row in parts.get("train", {}).get("images", ())}
        is_new = np.array([row.tobytes() not in seen for row in parts["extra"]["images"]])
        parts["extra"] = {role: array[is_new] for role, array in parts["extra"].items()}
    splits: list[str | None] = []
    for split, arrays in parts.items():
        if "splits" in arrays:
            splits += [str(name).strip().lower() for name in arrays["splits"]]
        else:
            splits += [split] * len(arrays["labels"])
    images, texts, labels = (
        _joined(path, role, [arrays[role] for arrays in parts.values()]) for role in ("images", "texts", "labels")
    )
    return Features(images, texts, _multi_hot(labels), splits)


def _arrays_by_split(path: Path) -> dict[str | None, dict[str, Any]]:
    """Return each split's arrays by role. Arrays whose names have no split are used only if all are like that."""
    by_split: dict[str | None, dict[str, Any]] = {}
    for name, array in _read_arrays(path):
        role = _match(name, _ROLES)
        arrays = by_split.setdefault(_match(name, _SPLITS), {})
        if role and (role not in arrays or _preference(array) < _preference(arrays[role])):
            arrays[role] = array
    without_split = by_split.pop(None, {})
    by_split = {split: arrays for split, arrays in by_split.items() if arrays}
    return by_split or {None: without_split}


def _match(name: str, synonyms: dict[str, set[str]]) -> str | None:
    """Return the first key that has a synonym among the words of an array's name."""
    words = set(re.split(r"[\W_]+", name.lower()))
    return next((key for key, spellings in synonyms.items() if words & spellings), None)


def _preference(array: Any) -> int:
    """Rank arrays of one role, best first: features, pixels, then paths, which may not exist on this machine."""
    if array.dtype.kind in _TEXT_KINDS:
        return 2
    return 1 if array.ndim > 2 else 0


def _read_arrays(path: Path) -> Iterator[tuple[str, Any]]:
    import h5py
    import scipy.io

    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        try:
            if file.suffix.lower() == ".npz":
                yield from np.load(file).items()
            elif file.suffix.lower() == ".mat" and h5py.is_hdf5(file):
                yield from _hdf5_arrays(file)
            elif file.suffix.lower() == ".mat":
                yield from _dense_arrays(scipy.io.loadmat(file, spmatrix=False))
        except Exception as error:  # each of the three libraries has its own errors for a damaged file
            raise SourceError(f"Cannot read {file}: {error}. Download or export it again.") from error
    if (path / "caption.txt").is_file():
        yield "caption", np.array((path / "caption.txt").read_text("utf-8-sig").splitlines())


def _hdf5_arrays(file: Path) -> Iterator[tuple[str, Any]]:
    """Read a MATLAB v7.3 file. HDF5 sees MATLAB's axes reversed, which `_aligned` puts right."""
    import h5py

    for name, entry in h5py.File(file).items():
        if isinstance(entry, h5py.Dataset) and entry.dtype != object:
            is_pixels = entry.ndim > 2  # these stay on disk
            yield name, entry if is_pixels else entry[()]


def _dense_arrays(variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield a MATLAB v5 file's variables, without the header entries that SciPy adds."""
    for name, variable in variables.items():
        if name[0] != "_":
            is_sparse = hasattr(variable, "toarray")
            yield name, variable.toarray() if is_sparse else variable


def _aligned(path: Path, split: str | None, arrays: dict[str, Any]) -> dict[str, Any]:
    """Return one split's arrays with a row for each item. The number of items is the length that all share."""
    where = f"{path} ({split})" if split else str(path)
    if missing := [role for role in ("images", "texts", "labels") if role not in arrays]:
        raise SourceError(
            f"{where} has no array of {' or '.join(missing)}. docs/research.md lists the names that are recognised."
        )
    arrays = {role: array.ravel() if array.ndim == 2 and 1 in array.shape else array for role, array in arrays.items()}
    # Items run along an array's first axis or its last.
    lengths = [{*array.shape[:1], *array.shape[-1:]} for array in arrays.values()]
    shared = set.intersection(*lengths)
    if not shared:
        shapes = ", ".join(f"{role} {'×'.join(map(str, array.shape))}" for role, array in arrays.items())
        raise SourceError(f"The row counts in {where} differ: {shapes}. Every array needs one row for each item.")
    count = len(arrays["labels"]) if len(arrays["labels"]) in shared else max(shared)
    return {role: array if len(array) == count else np.asarray(array).T for role, array in arrays.items()}


def _joined(path: Path, role: str, arrays: list[Any]) -> Any:
    """Concatenate one role's arrays over the splits. Texts become lists of strings, and features float32."""
    if len({array.shape[1:] for array in arrays}) > 1:
        raise SourceError(f"The splits of {path} have {role} of different widths. They must match.")
    array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if array.dtype.kind in _TEXT_KINDS:
        return [_strings(row) for row in array]
    if array.ndim > 2:  # pixels
        return array
    bad_rows = np.flatnonzero(~np.isfinite(array).reshape(len(array), -1).all(axis=1))
    if len(bad_rows):
        raise SourceError(
            f"The {role} in {path} have NaN or infinite values, first in row {bad_rows[0] + 1}. Remove those rows."
        )
    if role == "labels":
        return array
    return np.ascontiguousarray(array.reshape(len(array), -1), np.float32)


def _strings(row: Any) -> list[str]:
    """Flatten a string, or a row of MATLAB cells that hold strings."""
    cells = [np.ravel(cell) for cell in np.ravel(row)]
    return [str(text).strip() for text in np.concatenate(cells)]


def _multi_hot(labels: NDArray[Any] | list[list[str]]) -> Mask:
    """Convert a label matrix, class names, or class numbers that count from 0 or 1."""
    array = np.array([names[0] for names in labels]) if isinstance(labels, list) else labels
    if array.ndim == 2:
        return np.asarray(array > 0)
    return np.asarray(array[:, None] == np.unique(array))
