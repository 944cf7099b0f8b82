"""Files that are one photo: a RAW with its JPEG, and a Live Photo with its clip."""

import re
from collections import defaultdict
from collections.abc import Iterable

from crosslens.media import RAW_SUFFIXES, suffix_in

_DEVELOPED = (".jpg", ".jpeg", ".heic", ".heif", ".hif", ".avif", ".jxl")
_CLIPS = (".mov", ".mp4")
# What Apple Photos, iCloud downloads and Pixel phones add to the names of a stack's members.
_MEMBER_MARK = re.compile(r"(?<=-[0-9a-f]{12})_[34]$|_hevc$|\.raw-0\d(\.mp)?\.(cover|original)$")


def shared_stem(name: str) -> str:
    """Return what the names of a stack's members have in common, in lower case."""
    return _MEMBER_MARK.sub("", name.lower().rpartition(".")[0])


def stacks_among(names: Iterable[str]) -> dict[str, str]:
    """Return, for each file of a folder that is in a stack, the name of the one that is shown."""
    by_stem = defaultdict(list)
    for name in names:
        by_stem[shared_stem(name)].append(name)
    leads: dict[str, str] = {}
    for namesakes in (own for own in by_stem.values() if len(own) > 1):
        developed = [name for suffix in _DEVELOPED for name in namesakes if suffix_in(name) == suffix]
        raws = [name for name in namesakes if suffix_in(name) in RAW_SUFFIXES]
        members = developed[:1] + raws + [name for name in namesakes if suffix_in(name) in _CLIPS]
        if len(members) > 1 and (developed or raws):
            leads |= dict.fromkeys(members, members[0])
    return leads
