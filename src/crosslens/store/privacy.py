"""Keeps a collection's folder from other accounts."""

import stat
from contextlib import suppress
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_OWN_NAMES = ("collection.sqlite", "cache", "uploads", "weights", "encoders", "benchmarks")
_OWN_PREFIXES = ("collection.sqlite-", "indexer.", "migration.", "reencoding.")


def make_private(folder: Path) -> None:
    """Take the group's and everyone's permissions from what the collection holds.

    The folder itself is closed too, unless the user keeps other files in it.
    """
    children = list(folder.iterdir())
    own = [child for child in children if child.name in _OWN_NAMES or child.name.startswith(_OWN_PREFIXES)]
    if len(own) == len(children):
        own.append(folder)
    for path in own:
        with suppress(OSError):  # another account's collection, or a read-only disk
            mode = stat.S_IMODE(path.stat().st_mode)
            if mode & _OTHERS:
                path.chmod(mode & ~_OTHERS)
