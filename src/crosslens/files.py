"""Where caches live, and how files appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return the folder for prepared encoders, which all collections share."""
    return Path(os.environ.get("CROSSLENS_CACHE") or platformdirs.user_cache_dir("crosslens"))


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder, which becomes `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.{target.name}")
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)
