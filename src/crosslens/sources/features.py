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
# A name's words say what it holds. Labels come first because DSCMR calls them train_img_lab.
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
    return any(file.suffix.lower() in SUFFIXES for file in (path.iterdir() if path.is_dir() else [path]))


def read_features(path: Path) -> Features:
    """Match the arrays by name, turn them so that rows are items, and check them."""
    found: dict[str | None, dict[str, Any]] = {}
    for name, array in _arrays(path):
        words = set(re.split(r"[\W_]+", name.lower()))
        role = next((role for role, names in _ROLES.items() if words & names), None)
        held = found.setdefault(next((split for split, names in _SPLITS.items() if words & names), None), {})
        if role and (role not in held or _preference(array) < _preference(held[role])):
            held[role] = array
    found = {split: held for split, held in found.items() if held}
    found = {split: held for split, held in found.items() if split} or {None: found.get(None, {})}
    parts = {split: _aligned(path, split, held) for split, held in found.items()}
    if "extra" in parts:  # a hashing database repeats the training items
        seen = {row.tobytes() for row in parts.get("train", {}).get("images", ())}
        new = np.array([row.tobytes() not in seen for row in parts["extra"]["images"]])
        parts["extra"] = {role: array[new] for role, array in parts["extra"].items()}
    splits: list[str | None] = []
    for split, held in parts.items():
        splits += (
            [str(name).strip().lower() for name in held["splits"]]
            if "splits" in held
            else [split] * len(held["labels"])
        )
    images, texts, labels = (
        _joined(path, role, [held[role] for held in parts.values()]) for role in ("images", "texts", "labels")
    )
    return Features(images, texts, _multi_hot(labels), splits)


def _preference(array: Any) -> int:
    """Ready features are better than pixels, and pixels than paths on someone else's computer."""
    return 2 if array.dtype.kind in "OUS" else int(array.ndim > 2)


def _arrays(path: Path) -> Iterator[tuple[str, Any]]:
    import h5py
    import scipy.io

    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        try:
            if file.suffix.lower() == ".npz":
                yield from np.load(file).items()
            elif file.suffix.lower() == ".mat" and h5py.is_hdf5(file):
                # Pixels stay on disk. HDF5 sees MATLAB's axes reversed, which `_aligned` puts right.
                datasets = [(name, held) for name, held in h5py.File(file).items() if isinstance(held, h5py.Dataset)]
                yield from (
                    (name, held if held.ndim > 2 else held[()]) for name, held in datasets if held.dtype != object
                )
            elif file.suffix.lower() == ".mat":
                variables = scipy.io.loadmat(file, spmatrix=False).items()
                yield from (
                    (name, held.toarray() if hasattr(held, "toarray") else held)
                    for name, held in variables
                    if name[0] != "_"
                )
        except Exception as error:  # each of the three libraries has its own errors for a damaged file
            raise SourceError(f"Cannot read {file}: {error}. Download or export it again.") from error
    if (path / "caption.txt").is_file():
        yield "caption", np.array((path / "caption.txt").read_text("utf-8-sig").splitlines())


def _aligned(path: Path, split: str | None, held: dict[str, Any]) -> dict[str, Any]:
    where = f"{path}{f' ({split})' if split else ''}"
    if missing := [role for role in ("images", "texts", "labels") if role not in held]:
        raise SourceError(
            f"{where} has no array of {' or '.join(missing)}. docs/research.md lists the names that are recognised."
        )
    held = {role: array.ravel() if array.ndim == 2 and 1 in array.shape else array for role, array in held.items()}
    lengths = [
        set(array.shape[:2] if array.ndim <= 2 else (array.shape[0], array.shape[-1])) for array in held.values()
    ]
    if not (shared := set.intersection(*lengths)):
        shapes = ", ".join(f"{role} {'×'.join(map(str, array.shape))}" for role, array in held.items())
        raise SourceError(f"The row counts in {where} differ: {shapes}. Every array needs one row for each item.")
    count = len(held["labels"]) if len(held["labels"]) in shared else max(shared)
    return {role: array if len(array) == count else np.asarray(array).T for role, array in held.items()}


def _joined(path: Path, role: str, arrays: list[Any]) -> Any:
    if len({array.shape[1:] for array in arrays}) > 1:
        raise SourceError(f"The splits of {path} have {role} of different widths. They must match.")
    array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if array.dtype.kind in "OUS":
        return [
            [str(text).strip() for text in np.concatenate([np.ravel(cell) for cell in np.ravel(row)])] for row in array
        ]
    if array.ndim <= 2 and len(bad := np.flatnonzero(~np.isfinite(array).reshape(len(array), -1).all(axis=1))):
        raise SourceError(
            f"The {role} in {path} have NaN or infinite values, first in row {bad[0] + 1}. Remove those rows."
        )
    return (
        array if role == "labels" or array.ndim > 2 else np.ascontiguousarray(array.reshape(len(array), -1), np.float32)
    )


def _multi_hot(labels: NDArray[Any] | list[list[str]]) -> Mask:
    """Class numbers may count from 0 or 1, or be names."""
    array = np.array([own[0] for own in labels]) if isinstance(labels, list) else labels
    return np.asarray(array > 0 if array.ndim == 2 else array[:, None] == np.unique(array))
