"""Copies a file without replacing any."""

import itertools
import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from crosslens.files import write_new
from crosslens.media.content import file_hash


def numbered(name: str) -> Iterator[str]:
    """Yield `a.jpg`, `a (2).jpg` and so on."""
    stem, suffix = os.path.splitext(name)
    return itertools.chain([name], (f"{stem} ({number}){suffix}" for number in itertools.count(2)))


def copy_under_a_free_name(content: str | bytes, wanted: Path) -> bool:
    """Copy a file or some bytes, and say whether that was needed: an earlier copy may be there."""
    size = len(content) if isinstance(content, bytes) else os.path.getsize(content)
    for path in map(wanted.with_name, numbered(wanted.name)):
        if path.is_file() and path.stat().st_size == size and file_hash(str(path)) == file_hash(content):
            return False
        if write_new(path, partial(_write, content)):
            break
    return True


def _write(content: str | bytes, draft: Path) -> None:
    if isinstance(content, bytes):
        draft.write_bytes(content)
    else:
        shutil.copyfile(content, draft)
        status = os.stat(content)
        os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
