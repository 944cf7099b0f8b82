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
from typing import Any, NamedTuple

from crosslens.description import Description
from crosslens.errors import SourceError
from crosslens.files import replacing
from crosslens.locators import TarMember
from crosslens.media import SUFFIXES
from crosslens.records import Entry, Skipped, SourceOptions, TableVersion, Unreachable
from crosslens.sources.columns import Columns
from crosslens.sources.fields import FieldReader
from crosslens.sources.places import open_file
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.sidecars import MAX_SIDECAR_BYTES, sidecar_words
from crosslens.sources.table import column_name


class _Image(NamedTuple):
    """A listed member. `words` is its description, and `problems` what could not be read of that."""

    name: str
    offset: int
    size: int
    id: str
    words: str
    problems: list[str]


class _Sample(NamedTuple):
    """The members that share a name. `cells` is the row in its `.json`."""

    images: list[tarfile.TarInfo]
    words: list[Description]
    cells: dict[str, Any]
    problems: list[str]


def list_shard(path: str, prefix: str, stamp: str, request: ListRequest) -> Found:
    """List a shard's images. That takes a pass over it, so the collection keeps the list until the shard changes."""
    kept = request.cache / "shards" / hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
    identity, images = repr((stamp, request.options)), None
    with suppress(OSError, ValueError, KeyError, TypeError):
        images = [_Image(*row) for row in json.loads(kept.read_bytes())[identity]]
    if images is None:
        try:
            images = _images(list(_samples(path, request.options)), request.options)
        except (OSError, ValueError, tarfile.TarError) as error:  # what it held before is kept
            yield Unreachable(path, f"not a whole, uncompressed tar file: {error}")
            return
        with replacing(kept) as draft:
            draft.write_text(json.dumps({identity: images}))
    yield TableVersion(stamp)
    for image in images:
        member = TarMember(f"{path}/{image.name}", path, image.offset, image.size)
        yield from (Skipped(member.path, problem) for problem in image.problems)
        yield Entry(member, prefix + image.name, stamp, image.id, Description.loads(image.words))


def _samples(path: str, options: SourceOptions) -> Iterator[_Sample]:
    with io.BufferedReader(open_file(path), 1 << 20) as file, tarfile.open(fileobj=file, mode="r:") as shard:  # type: ignore[type-var]
        members = (one for one in shard if one.isfile() and not posixpath.basename(one.name).startswith("."))
        for _, group in itertools.groupby(members, lambda one: posixpath.splitext(one.name)[0]):
            by_suffix = {posixpath.splitext(one.name)[1].lower(): one for one in group}
            sample = _Sample([one for suffix, one in by_suffix.items() if suffix in SUFFIXES], [], {}, [])
            for suffix in (".txt", ".cls", ".json"):
                if suffix in by_suffix and (beside := shard.extractfile(by_suffix[suffix])):
                    try:
                        _add_words(sample, beside.read(MAX_SIDECAR_BYTES + 1), suffix, options)
                    except (SourceError, ValueError, RecursionError) as error:
                        sample.problems.append(f"its {suffix} cannot be read: {error}")
            if sample.images:
                yield sample
        file.seek(shard.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short")


def _add_words(sample: _Sample, content: bytes, suffix: str, options: SourceOptions) -> None:
    if suffix != ".json":
        lines = sidecar_words(content, suffix, options.encoding)
        sample.words.append(Description(labels=lines.captions) if suffix == ".cls" else lines)
    elif isinstance(row := json.loads(content), dict):
        for name, cell in row.items():
            if cell not in (None, "") and cell == cell and not isinstance(cell, dict):
                sample.cells[column_name(name)] = cell


def _images(samples: list[_Sample], options: SourceOptions) -> list[_Image]:
    """Read the samples' rows as one table."""
    columns = Columns.among([name for sample in samples for name in sample.cells], options.columns)
    fields = FieldReader(options)
    for sample in samples:
        columns.observe(sample.cells, fields)
    images = []
    for sample in samples:
        try:
            sample.words.append(columns.describe(sample.cells, fields))
        except SourceError as error:
            sample.problems.append(f"its .json cannot be read: {error}")
        given_id, words = columns.single("id", sample.cells), Description.joined(sample.words).dumps()
        for member in sample.images:
            name = posixpath.normpath(f"/{member.name}").lstrip("/")
            images.append(_Image(name, member.offset_data, member.size, given_id, words, sample.problems))
    if images:
        images[0].problems.extend(fields.problems())
    return images
