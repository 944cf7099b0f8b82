"""The JSON files of Google Takeout: which photo each is for, and what it says."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from crosslens.media.dates import utc_date
from crosslens.media.metadata import Metadata
from crosslens.media.properties import tidied

MARKS = (b"photoTakenTime", b"geoData", b"imageViews")
"""Names that other programs' files do not have."""
BINS = ("trash", "bin", "papierkorb", "corbeille", "papelera", "cestino", "prullenbak", "lixeira", "kosz", "ゴミ箱")
TRASHED = re.compile(rb'"trashed"\s*:\s*true')
_LONG_FORM = ".supplemental-metadata"
_CUT_AT = 46  # characters, before the number and `.json`
_NUMBERED = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_EDITED = re.compile(
    r"-(edited|bearbeitet|modifi(é|e\u0301)|editado|ha editado|modificato|bewerkt|edytowane|編集済み)$"
)


def match_names(media: list[str], jsons: set[str]) -> dict[str, str]:
    """Return the JSON file of each of a folder's photos that has one. All names are in lower case."""
    found = {}
    for name in media:
        if own := next((one for one in _candidates(name) if one in jsons), None):
            found[name] = own
    # Long names that begin alike are cut to one text, and then nothing says which photo a file is for.
    originals = {(own, _original(name)[0]) for name, own in found.items()}
    claims = Counter(own for own, _ in originals)
    return {name: own for name, own in found.items() if claims[own] == 1}


def _original(name: str) -> tuple[str, str, str]:
    """Return the stem, suffix and number of the upload: `a`, `.jpg` and `(1)` for `a-edited(1).jpg`."""
    stem, dot, suffix = name.rpartition(".")
    match = _NUMBERED.fullmatch(_EDITED.sub("", stem))
    assert match
    return _EDITED.sub("", match[1]), dot + suffix, match[2] or ""


def _candidates(name: str) -> Iterator[str]:
    """Google cuts `a.jpg.supplemental-metadata` short, and puts a copy's number after that."""
    stem, suffix, number = _original(name)
    for own_stem, own_number in dict.fromkeys([(name.removesuffix(suffix), ""), (stem + number, ""), (stem, number)]):
        whole = own_stem + suffix + _LONG_FORM
        shortest = min(len(own_stem + suffix), _CUT_AT)
        yield from (f"{whole[:length]}{own_number}.json" for length in range(len(whole), shortest - 1, -1))
        yield from (f"{start}{own_number}.json" for start in ((own_stem + _LONG_FORM)[:_CUT_AT], own_stem))


def read_takeout(content: bytes) -> Metadata:
    """Raises `ValueError` if it is not such a file. Its `title` is only the photo's file name."""
    record: Any = json.loads(content)
    try:
        taken = float(record.get("photoTakenTime", {}).get("timestamp", 0))
        geo = [record.get(name) or {} for name in ("geoData", "geoDataExif")]
        position = next(((one["latitude"], one["longitude"]) for one in geo if one.get("latitude")), ())
        return tidied(
            captions=[record.get("description") or ""],
            people=[person["name"] for person in record.get("people") or ()],
            date=utc_date(taken) if taken else None,
            position=position,
            is_favorite=bool(record.get("favorited")),
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("it is not laid out as Google Takeout's files are") from error
