"""WebDataset shards: tar files in which an image's `.txt`, `.cls` and `.json` share its name."""

import io
import itertools
import json
import posixpath
import tarfile
from collections.abc import Iterator

from crosslens.errors import SourceError
from crosslens.images import SUFFIXES
from crosslens.records import Description, Entry, Skipped, Unreachable
from crosslens.sources.columns import Columns
from crosslens.sources.options import SourceOptions
from crosslens.sources.places import member_stamp, open_file
from crosslens.sources.sidecars import MAX_SIDECAR_BYTES, sidecar_words
from crosslens.sources.table import column_name
from crosslens.sources.values import Conventions


def list_shard(path: str, prefix: str, stamp: str, options: SourceOptions) -> Iterator[Entry | Skipped]:
    """List a shard's images, reading only its headers and its words. What a damaged shard held before is kept."""
    try:
        with io.BufferedReader(open_file(path), 1 << 20) as file, tarfile.open(fileobj=file, mode="r:") as shard:  # type: ignore[type-var]
            members = (one for one in shard if one.isfile() and not posixpath.basename(one.name).startswith("."))
            for _, group in itertools.groupby(members, lambda one: posixpath.splitext(one.name)[0]):
                sample = {posixpath.splitext(one.name)[1].lower(): one for one in group}
                for image in (one for suffix, one in sample.items() if suffix in SUFFIXES):
                    name = posixpath.normpath(f"/{image.name}").lstrip("/")
                    try:
                        words = _words(shard, sample, options)
                    except (SourceError, ValueError, RecursionError) as error:
                        words = None
                        yield Skipped(f"{path}/{name}", f"its words cannot be read: {error}")
                    place = member_stamp(path, stamp, image.offset_data, image.size)
                    yield Entry(f"{path}/{name}", prefix + name, place, None, words)
            file.seek(shard.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it is cut short")
    except (OSError, tarfile.TarError) as error:
        yield Unreachable(path, f"not a whole, uncompressed tar file: {error}")


def _words(shard: tarfile.TarFile, sample: dict[str, tarfile.TarInfo], options: SourceOptions) -> Description:
    parts = []
    for suffix, member in sample.items():
        if suffix in (".txt", ".cls", ".json") and (file := shard.extractfile(member)):
            content = file.read(MAX_SIDECAR_BYTES + 1)
            if suffix == ".json":
                cells = json.loads(content)
                cells = {column_name(name): cell for name, cell in cells.items()} if isinstance(cells, dict) else {}
                cells = {name: cell for name, cell in cells.items() if cell is not None and not isinstance(cell, dict)}
                conventions = Conventions([options.dates, options.decimal or "point"])
                parts.append(Columns(list(cells), options.columns).describe(cells, conventions))
            else:
                lines = sidecar_words(content, suffix, options.encoding)
                parts.append(Description(labels=lines.captions) if suffix == ".cls" else lines)
    return Description.joined(parts)
