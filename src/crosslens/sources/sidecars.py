"""The `.xmp`, `.txt`, `.caption` and Takeout `.json` files beside a picture, and the lead of its stack."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from crosslens.description import distinct
from crosslens.errors import ImageError, SourceError
from crosslens.locators import locate
from crosslens.media import SUFFIXES, suffix_in
from crosslens.media.metadata import Metadata
from crosslens.media.xmp import read_xmp
from crosslens.sources import takeout
from crosslens.sources.apple_photos import DATABASE
from crosslens.sources.places import content_at, open_file

MAX_SIDECAR_BYTES = 4_000_000
_START = 1 << 16  # bytes


def pair_up(media: list[str], sidecars: dict[str, str]) -> dict[str, list[str]]:
    """Return the paths of each file's sidecars, those that correct the others last.

    `media` are a folder's names in lower case, and `sidecars` its sidecars' names by their paths.
    """
    by_stem, jsons = defaultdict(list), {}
    for path, name in sidecars.items():
        if name.endswith(".json"):
            jsons[name] = path
        else:
            by_stem[name.rpartition(".")[0]].append(path)
    takeouts = takeout.match_names(media, set(jsons)) if jsons else {}
    paired = {}
    for name in media:
        own = by_stem.get(name.rpartition(".")[0], []) + by_stem.get(name, [])
        if name in takeouts and _is_takeouts(jsons[takeouts[name]]):
            own.insert(0, jsons[takeouts[name]])
        if own:
            paired[name] = own
    return paired


def _is_takeouts(path: str) -> bool:
    """Many programs write `a.json` or `a.jpg.json`. Only Google's longer names need no look inside."""
    if ".sup" in path[-40:].lower():
        return True
    with suppress(OSError, ValueError, RecursionError), open_file(path) as file:
        start = file.read(_START)
        if len(start) < _START:
            json.loads(start)
        return any(mark in start for mark in takeout.MARKS)
    return True  # so that reading it says what is wrong


def is_trashed(path: str) -> bool:
    """Say whether a sidecar is Takeout's, for a photo that its owner has deleted."""
    with suppress(OSError), open_file(path) as file:
        return bool(takeout.TRASHED.search(file.read(_START)))
    return False


def stamped(pairs: Iterable[tuple[str, str]]) -> str:
    """Return sidecars' paths and stamps as an entry has them."""
    return json.dumps(listed) if (listed := list(pairs)) else ""


def stamps_in(sidecars: str) -> list[tuple[str, str]]:
    """Return the paths and stamps that a listing has, in a line from `stamped` for each of its entries."""
    return [(path, stamp) for line in sidecars.split("\n") if line for path, stamp in json.loads(line)]


def sidecar_files(sidecars: str) -> list[str]:
    """Return those of the paths that are the picture's own sidecars."""
    return [path for path, _ in stamps_in(sidecars) if not path.endswith(DATABASE) and suffix_in(path) not in SUFFIXES]


def read_sidecar(path: str, stamp: str, encoding: str) -> Metadata:
    """Read a sidecar from a disk or a bucket. A Photos library's stamp for a picture is what it says of that."""
    if path.endswith(DATABASE):
        return Metadata.loads(stamp)
    if suffix_in(path) in SUFFIXES:
        return Metadata(stack_date=_date_of(path))
    try:
        with open_file(path) as file:
            return sidecar_metadata(file.read(MAX_SIDECAR_BYTES + 1), suffix_in(path), encoding)
    except OSError as error:
        raise SourceError(f"cannot be read: {error}") from error


def _date_of(lead: str) -> str:
    """A lead that cannot be read is reported for itself."""
    from crosslens.media.decode import read_metadata

    with suppress(OSError, ImageError), content_at(locate(lead)) as content:
        return str(read_metadata(content, name=lead).fields.get("date", [""])[0])
    return ""


def sidecar_metadata(content: bytes, suffix: str, encoding: str) -> Metadata:
    """Read XMP, Takeout's JSON, or a text in which each line is a caption."""
    if len(content) > MAX_SIDECAR_BYTES:
        raise SourceError(f"larger than the limit of {MAX_SIDECAR_BYTES // 1_000_000} MB for a sidecar")
    try:
        if suffix == ".xmp":
            return read_xmp(content)
        if suffix == ".json":
            return takeout.read_takeout(content)
        return Metadata(lines=distinct([" ".join(line.split()) for line in content.decode(encoding).splitlines()]))
    except UnicodeError as error:
        raise SourceError("not UTF-8 text: save it as UTF-8, or pass --encoding") from error
    except (SyntaxError, ValueError, LookupError, RecursionError) as error:
        raise SourceError(f"cannot be read: {error}") from error
