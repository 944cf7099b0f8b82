"""WebDataset shards: tar files in which an image's `.txt`, `.cls` and `.json` share its name."""

import hashlib
import io
import itertools
import json
import os
import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from crosslens.errors import SourceError
from crosslens.files import replacing
from crosslens.media import SUFFIXES
from crosslens.records import Description, Entry, Skipped, Unreachable
from crosslens.sources.columns import Columns
from crosslens.sources.options import SourceOptions
from crosslens.sources.places import member_stamp, open_file
from crosslens.sources.sidecars import MAX_SIDECAR_BYTES, sidecar_words
from crosslens.sources.table import column_name
from crosslens.sources.values import Conventions


def list_shard(
    path: str, prefix: str, stamp: str, options: SourceOptions, collection: Path
) -> Iterator[Entry | Skipped]:
    """List a shard's images. That takes a pass over it, so the collection keeps the list until the shard changes."""
    kept = collection / "cache" / "shards" / hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
    identity, samples = repr((stamp, options)), None
    with suppress(OSError, ValueError, KeyError, TypeError):
        samples = json.loads(kept.read_bytes())[identity]
    if samples is None:
        try:
            samples = list(_samples(path, options))
        except (OSError, ValueError, tarfile.TarError) as error:  # what it held before is kept
            yield Unreachable(path, f"not a whole, uncompressed tar file: {error}")
            return
        with replacing(kept) as draft:
            draft.write_text(json.dumps({identity: samples}))
    for name, offset, size, given_id, words, problems in samples:
        yield from (Skipped(f"{path}/{name}", problem) for problem in problems)
        yield Entry(
            f"{path}/{name}", prefix + name, member_stamp(name, stamp, offset, size), given_id, Description.loads(words)
        )


def _samples(path: str, options: SourceOptions) -> Iterator[tuple[str, int, int, str | None, str, list[str]]]:
    """Yield each image's name, offset, size, id and words, and what could not be read of those."""
    with io.BufferedReader(open_file(path), 1 << 20) as file, tarfile.open(fileobj=file, mode="r:") as shard:  # type: ignore[type-var]
        members = (one for one in shard if one.isfile() and not posixpath.basename(one.name).startswith("."))
        for _, group in itertools.groupby(members, lambda one: posixpath.splitext(one.name)[0]):
            sample = {posixpath.splitext(one.name)[1].lower(): one for one in group}
            given_id, parts, problems = None, [], []
            for suffix in (".txt", ".cls", ".json"):
                if suffix in sample and (beside := shard.extractfile(sample[suffix])):
                    try:
                        given_id, words = _words(beside.read(MAX_SIDECAR_BYTES + 1), suffix, options)
                        parts.append(words)
                    except (SourceError, ValueError, RecursionError) as error:
                        problems.append(f"its {suffix} cannot be read: {error}")
            for image in (one for suffix, one in sample.items() if suffix in SUFFIXES):
                name = posixpath.normpath(f"/{image.name}").lstrip("/")
                yield name, image.offset_data, image.size, given_id, Description.joined(parts).dumps(), problems
        file.seek(shard.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short")


def _words(content: bytes, suffix: str, options: SourceOptions) -> tuple[str | None, Description]:
    if suffix != ".json":
        lines = sidecar_words(content, suffix, options.encoding)
        return None, Description(labels=lines.captions) if suffix == ".cls" else lines
    row = json.loads(content)
    pairs = ((column_name(name), cell) for name, cell in (row.items() if isinstance(row, dict) else ()))
    cells = {
        name: cell for name, cell in pairs if cell not in (None, "") and cell == cell and not isinstance(cell, dict)
    }
    chosen = [column_name(name) for names in options.columns.values() for name in names if name]
    columns = Columns(list(dict.fromkeys([*cells, *chosen])), options.columns)
    return columns.single("id", cells), columns.describe(
        cells, Conventions([options.dates, options.decimal or "point"])
    )
