"""Research data sets as arrays, in one file or a folder of them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from crosslens import media
from crosslens.errors import SourceError
from crosslens.records import Mask
from crosslens.sources.array_files import SUFFIXES, TEXT_KINDS, multi_hot_of, read_arrays
from crosslens.sources.array_roles import Role, Split, assign_roles

_CLASS_NAMES = "categories"
_SPLIT_SPELLINGS = {"valid": "val", "validation": "val", "query": "test", "db": "extra", "database": "extra"}
Parts = dict[Split, dict[Role, Any]]


@dataclass(frozen=True)
class Features:
    """`images` are features, pixels shaped (n, 3, width, height), or paths. `texts` are features or captions."""

    images: Any
    texts: Any
    labels: Mask
    """It has no columns if the files have no labels."""
    label_names: list[str]
    splits: list[str | None]
    database: Mask | None
    """The rows that the files' own queries rank, if they say."""
    used: list[str]
    unused: list[str]


def holds_features(path: Path) -> bool:
    """Say whether a path is a feature file, or a folder with some. A stray `.npy` or `.h5` beside photos is none."""
    if not path.is_dir():
        return path.suffix.lower() in SUFFIXES
    suffixes = {file.suffix.lower() if file.is_file() else "/" for file in path.iterdir() if file.name[0] != "."}
    has_photos = "/" in suffixes or not suffixes.isdisjoint(media.SUFFIXES)
    return not suffixes.isdisjoint((".mat", ".npz") if has_photos else SUFFIXES)


def read_features(path: Path, chosen: Mapping[str, str] = {}) -> Features:
    """Read the file or folder `path`: match its arrays by name, transpose them so that rows are items, and check."""
    arrays = read_arrays(path)
    has_class_names = _CLASS_NAMES in arrays and (path / f"{_CLASS_NAMES}.list").exists()
    class_names = arrays.pop(_CLASS_NAMES).tolist() if has_class_names else []
    names = _used_names(assign_roles(arrays, chosen))
    parts = _parts(path, {split: {role: arrays[name] for role, name in own.items()} for split, own in names.items()})
    in_database = _merge_database(parts)
    splits: list[str | None] = []
    for split, own in parts.items():
        splits += (
            _named_splits(path, own["splits"])
            if "splits" in own
            else [_SPLIT_SPELLINGS.get(split or "", split)] * len(own["images"])
        )
    images, texts = (_joined(path, role, [own[role] for own in parts.values()]) for role in ("images", "texts"))
    labels = _labels(path, parts, len(splits))
    if len(class_names) != labels.shape[1]:
        class_names = [str(number + 1) for number in range(labels.shape[1])]
    used = [name for own in names.values() for name in own.values()]
    unused = [name for name in arrays if name not in used]
    return Features(images, texts, labels, class_names, splits, in_database, used, unused)


def _used_names(names: dict[Split, dict[Role, str]]) -> dict[Split, dict[Role, str]]:
    """Arrays of all items are used if no split has its own. The splits may then have their rows' numbers."""
    if any(own.keys() - {"rows"} for split, own in names.items() if split):
        with_arrays = {split: {role: own[role] for role in own if role != "rows"} for split, own in names.items()}
        return {split: own for split, own in with_arrays.items() if split and own}
    whole = {role: name for role, name in names.get(None, {}).items() if role != "rows"}
    return {None: whole} | {split: own for split, own in names.items() if split}


def _parts(path: Path, by_split: Parts) -> Parts:
    """Return each split's arrays with a row for each item."""
    if None not in by_split or len(by_split) == 1:
        return {split: _aligned(path, split, own) for split, own in by_split.items()}
    whole = _aligned(path, None, by_split.pop(None))
    whole.pop("splits", None)
    numbers = {split: np.ravel(own["rows"]).astype(np.int64) for split, own in by_split.items()}
    every = np.concatenate(list(numbers.values()))
    first = min(int(every.min()), 1)  # MATLAB counts from 1
    if first < 0 or every.max() - first >= len(whole["images"]):
        raise SourceError(f"The splits of {path} name rows that its {len(whole['images']):,} items do not have.")
    if len(rest := np.setdiff1d(np.arange(len(whole["images"])) + first, every)):
        numbers["extra" if "train" in numbers else "train"] = rest
    return {
        split: {role: np.asarray(array)[rows - first] for role, array in whole.items()}
        for split, rows in numbers.items()
    }


def _merge_database(parts: Parts) -> Mask | None:
    """Leave each item once, since a database repeats the training items, and mark those that the database has."""
    if "db" not in parts:
        return None
    database = parts.pop("db")
    if "train" not in parts:
        parts["train"] = database
        return np.concatenate([np.full(len(own["images"]), split == "train") for split, own in parts.items()])
    unmatched = defaultdict(list)
    for row, content in enumerate(_contents(database)):
        unmatched[content].append(row)
    is_new, marks = np.ones(len(database["images"]), bool), []
    for split, own in parts.items():
        for content in _contents(own):
            marks.append(split != "test" and bool(unmatched[content]))
            if marks[-1]:
                is_new[unmatched[content].pop()] = False
    parts["database"] = {role: np.asarray(array)[is_new] for role, array in database.items()}
    return np.concatenate([np.array(marks, bool), np.ones(is_new.sum(), bool)])


def _contents(arrays: dict[Role, Any]) -> list[int]:
    def content(row: Any) -> object:
        return tuple(_strings(row)) if np.asarray(row).dtype.kind in TEXT_KINDS else np.float32(row).tobytes()

    return [
        hash((content(image), content(text))) for image, text in zip(arrays["images"], arrays["texts"], strict=True)
    ]


def _named_splits(path: Path, cells: Any) -> list[str]:
    spelled = [_strings(cell)[0].lower() for cell in cells]
    splits = [_SPLIT_SPELLINGS.get(name, name) for name in spelled]
    if unknown := set(splits) - {"train", "val", "test", "extra", ""}:
        raise SourceError(f"{path} has a split called {min(unknown)!r}. Use train, val, test and db.")
    return splits


def _labels(path: Path, parts: Parts, count: int) -> Mask:
    lacking = [str(split) for split, own in parts.items() if "labels" not in own]
    if len(lacking) == len(parts):
        return np.zeros((count, 0), bool)
    if lacking:
        raise SourceError(f"{path} ({lacking[0]}) has no array of labels. Name it with --array labels=NAME.")
    labels = _joined(path, "labels", [own["labels"] for own in parts.values()])
    flags: Mask = multi_hot_of([names[0] for names in labels] if isinstance(labels, list) else labels)
    return flags


def _aligned(path: Path, split: str | None, arrays: dict[str, Any]) -> dict[str, Any]:
    """Return one split's arrays with a row for each item. The number of items is the length that all share."""
    where = f"{path} ({split})" if split else str(path)
    if missing := [role for role in ("images", "texts") if role not in arrays]:
        raise SourceError(
            f"{where} has no array of {' or '.join(missing)}. Name it with --array {missing[0]}=NAME; "
            "docs/research.md lists the names that are recognised."
        )
    arrays = {role: array.ravel() if array.ndim == 2 and 1 in array.shape else array for role, array in arrays.items()}
    # Items run along an array's first axis or its last.
    lengths = [{*array.shape[:1], *array.shape[-1:]} for array in arrays.values()]
    shared = set.intersection(*lengths)
    if not shared:
        shapes = ", ".join(f"{role} {'×'.join(map(str, array.shape))}" for role, array in arrays.items())
        raise SourceError(f"The row counts in {where} differ: {shapes}. Every array needs one row for each item.")
    guide = len(arrays.get("labels", arrays["images"]))
    count = guide if guide in shared and ("labels" in arrays or len(shared) == 1) else max(shared)
    return {role: array if len(array) == count else np.asarray(array).T for role, array in arrays.items()}


def _joined(path: Path, role: str, arrays: list[Any]) -> Any:
    """Concatenate one role's arrays over the splits. Texts become lists of strings, and features float32."""
    if len({array.shape[1:] for array in arrays}) > 1:
        raise SourceError(f"The splits of {path} have {role} of different widths. They must match.")
    array = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if array.dtype.kind in TEXT_KINDS:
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
