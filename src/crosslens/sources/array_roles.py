"""Tells from arrays' names which of them hold the images, texts and labels of which split."""

import re
from collections import defaultdict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from crosslens.errors import SourceError
from crosslens.sources.array_files import TEXT_KINDS

Role = str
Split = str | None
# In order of precedence. DSCMR calls its labels train_img_lab, and RoPH its rows split.ind_train.
_ROLES = {
    "rows": {"ind", "inds", "idx", "inx", "indices"},
    "labels": {"lab", "labs", "label", "labels", "l", "lall", "cat", "category", "categories"},
    "texts": {"txt", "text", "texts", "t", "y", "yall", "tag", "tags", "caption", "captions"},
    "images": {"img", "imgs", "image", "images", "i", "x", "v", "iall", "xall", "index", "fall"},
    "splits": {"split", "splits"},
}
_SPLITS = {
    "train": {"train", "tr", "training", "trainset"},
    "val": {"val", "valid", "validation"},
    "test": {"test", "te", "query", "testing", "testset"},
    "db": {"db", "database", "retrieval"},
}
_KNOWN_WORDS = set[str]().union(*_ROLES.values(), *_SPLITS.values())
_VIEWS = {"x1": "images", "x2": "texts", "y": "labels"}  # as multi-view papers number them
_WORD = re.compile(r"[A-Z]All\b|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*")


def assign_roles(arrays: Mapping[str, Any], chosen: Mapping[str, str]) -> dict[Split, dict[Role, str]]:
    """Return each split's array names by role. `chosen` has patterns of names, under `ROLE` or `SPLIT.ROLE`."""
    has_views = {"x1", "x2"} <= {_words(name)[-1] for name in arrays}
    named = _named_by_user(arrays, chosen)
    candidates: dict[tuple[Split, Role], list[str]] = defaultdict(list)
    for name in arrays:
        words = _words(name)
        role = _VIEWS.get(words[-1]) if has_views and words[-1] in _VIEWS else _first_match(words, _ROLES)
        is_word_numbers = role == "rows" and arrays[name].ndim > 1 and 1 not in arrays[name].shape
        if role and not is_word_numbers and role not in chosen and not any(name in own for own in named.values()):
            candidates[_first_match(words, _SPLITS), role].append(name)
    by_split: dict[Split, dict[Role, str]] = defaultdict(dict)
    for (split, role), names in (candidates | named).items():
        by_split[split][role] = _best(arrays, names, role)
    return dict(by_split)


def _words(name: str) -> list[str]:
    """Split `trImgCat`, `VDatabase` or `I_tr` into words."""
    return [word.lower() for word in _WORD.findall(name.replace("DataBase", "Database"))] or [""]


def _first_match(words: list[str], synonyms: dict[str, set[str]]) -> str | None:
    return next((key for key, spellings in synonyms.items() if not spellings.isdisjoint(words)), None)


def _named_by_user(arrays: Mapping[str, Any], chosen: Mapping[str, str]) -> dict[tuple[Split, Role], list[str]]:
    named: dict[tuple[Split, Role], list[str]] = defaultdict(list)
    for target, pattern in chosen.items():
        split, _, role = target.rpartition(".")
        if role not in _ROLES or split not in ("", *_SPLITS):
            raise SourceError(
                f"There is no role {target!r}. Choose from {', '.join(_ROLES)}, "
                f"perhaps after one of {', '.join(_SPLITS)} and a dot."
            )
        if not (names := [name for name in arrays if fnmatchcase(name, pattern)]):
            raise SourceError(f"No array is called {pattern!r}. There are {', '.join(arrays)}.")
        for name in names:
            named[split or _first_match(_words(name), _SPLITS), role].append(name)
    return named


def _best(arrays: Mapping[str, Any], names: list[str], role: Role) -> str:
    """Prefer features to pixels, and those to paths, which may not exist here. Then prefer the plainest name."""

    def rank(name: str) -> tuple[int, int]:
        form = 2 if arrays[name].dtype.kind in TEXT_KINDS else int(arrays[name].ndim > 2)
        return form, len(set(_words(name)) - _KNOWN_WORDS)

    first, *others = sorted(names, key=rank)
    for other in others:
        if rank(other) == rank(first) and not np.array_equal(arrays[first], arrays[other]):
            raise SourceError(f"Both {first} and {other} could be the {role}. Choose with --array {role}=NAME.")
    return first
