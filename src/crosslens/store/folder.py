"""A collection's folder: whose it is, and what kind of disk it is on."""

import atexit
import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from crosslens.errors import StoreError
from crosslens.files import cache_folder, is_on_network
from crosslens.records import content_hash
from crosslens.store.kept_files import KEPT_FOLDERS

_OWN_NAMES = ("collection.sqlite", "cache", "benchmarks", "backups", *KEPT_FOLDERS)
_OWN_PREFIXES = ("collection.sqlite-", "indexer.", "trainer.", "migration.", "reencoding.")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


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


def is_writable(path: Path) -> bool:
    """Say whether this process may write to a file or folder."""
    return os.access(path, os.W_OK)


def scratch_for(folder: Path) -> Path:
    """Return a private folder for the caches of a read-only collection, which lasts if the user's cache can."""
    scratch = cache_folder() / "read-only" / content_hash(os.fsencode(folder)).hex()
    with suppress(OSError):
        scratch.mkdir(0o700, parents=True, exist_ok=True)
    if not is_writable(scratch):
        scratch = Path(tempfile.mkdtemp(prefix="crosslens-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return scratch


def refuse_network_mount(folder: Path) -> None:
    """Raise if a folder is on a network drive."""
    if is_on_network(folder):
        raise StoreError(
            f"{folder} is on a network drive, where SQLite can lose data. Keep the collection on a local disk "
            "with -c; the photos may stay where they are."
        )
