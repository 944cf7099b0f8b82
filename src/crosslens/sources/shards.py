"""WebDataset shards: tar files in which an image's `.txt`, `.cls` and `.json` share its name up to a dot."""

import functools
import io
import itertools
import json
import posixpath
import shutil
import tarfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

from crosslens.description import Description
from crosslens.errors import SourceError
from crosslens.files import replacing
from crosslens.locators import TarMember
from crosslens.media import SUFFIXES, suffix_in
from crosslens.records import Entry, PassedOver, Skipped, SourceOptions, TableVersion, Unreachable, content_hash
from crosslens.sources.columns import Columns
from crosslens.sources.fields import FieldReader
from crosslens.sources.places import open_file
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.sidecars import MAX_SIDECAR_BYTES, sidecar_metadata
from crosslens.sources.table import column_name

_WORDS = (".txt", ".cls", ".json")


class _Image(NamedTuple):
    """A listed member. `words` is its description, and `problems` what could not be read of that."""

    name: str
    offset: int
    size: int
    id: str
    words: str
    problems: list[str]


class _Sample(NamedTuple):
    """A picture, with what the members that share its key say. `cells` is the row in its `.json`."""

    image: tarfile.TarInfo
    words: list[Description]
    cells: dict[str, Any]
    problems: list[str]


class Shard(NamedTuple):
    """A tar file. `prefix` comes before its members' names."""

    path: str
    prefix: str
    stamp: str


class _Contents(NamedTuple):
    images: list[_Image]
    unused: list[PassedOver]


def list_shards(shards: list[Shard], request: ListRequest) -> Found:
    """List shards' images. That takes a pass over each, so the collection keeps the list until the shard changes."""
    kept = {shard: _kept_list(shard, request) for shard in shards}
    is_new = {shard: not kept[shard].exists() for shard in shards}
    read = functools.partial(_read, request.options)
    new_contents = request.map(read, [shard.path for shard in shards if is_new[shard]])
    for shard in shards:
        contents = None if is_new[shard] else _loaded(kept[shard])
        if not contents:
            found = next(new_contents) if is_new[shard] else read(shard.path)
            if isinstance(found, Unreachable):  # what it held before is kept
                yield found
                continue
            _keep(contents := found, kept[shard])
        yield from _entries(shard, contents)


def _kept_list(shard: Shard, request: ListRequest) -> Path:
    """Each shard has a folder, with one file for its present version."""
    place, version = (content_hash(ascii(part).encode()).hex() for part in (shard.path, (shard.stamp, request.options)))
    return request.cache / "shards" / place / f"{version}.json"


def _loaded(path: Path) -> _Contents | None:
    try:
        images, unused = json.loads(path.read_bytes())
        return _Contents([_Image(*row) for row in images], [PassedOver(*row) for row in unused])
    except OSError, ValueError, TypeError:
        return None


def _keep(contents: _Contents, path: Path) -> None:
    shutil.rmtree(path.parent, ignore_errors=True)
    with replacing(path) as draft:
        draft.write_text(json.dumps(contents, default=astuple))


def _read(options: SourceOptions, path: str) -> _Contents | Unreachable:
    try:
        found = list(_samples(path, options))
    except (OSError, ValueError, tarfile.TarError) as error:
        return Unreachable(path, f"not a whole, uncompressed tar file: {error}")
    images = _images([one for one in found if isinstance(one, _Sample)], options)
    return _Contents(images, PassedOver.summed(one for one in found if isinstance(one, PassedOver)))


def _entries(shard: Shard, contents: _Contents) -> Found:
    yield from contents.unused
    yield TableVersion(shard.stamp)
    for image in contents.images:
        member = TarMember(f"{shard.path}/{image.name}", shard.path, image.offset, image.size)
        yield from (Skipped(member.path, problem) for problem in image.problems)
        yield Entry(member, shard.prefix + image.name, shard.stamp, image.id, Description.loads(image.words))


def _samples(path: str, options: SourceOptions) -> Iterator[_Sample | PassedOver]:
    with io.BufferedReader(open_file(path), 1 << 20) as file, tarfile.open(fileobj=file, mode="r:") as shard:  # type: ignore[type-var]
        for _, group in itertools.groupby(filter(tarfile.TarInfo.isfile, shard), _key_of):
            members = list(group)
            visible = [one for one in members if not posixpath.basename(one.name).startswith(".")]
            images = [one for one in visible if suffix_in(one.name) in SUFFIXES]
            words = [one for suffix in _WORDS for one in visible if images and suffix_in(one.name) == suffix]
            yield from _described(shard, images, words, options)
            for member in set(members).difference(images, words):
                yield PassedOver.file(
                    f"{path}/{member.name}", "in a shard, and neither a picture nor a picture's words"
                )
        file.seek(shard.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it is cut short")


def _key_of(member: tarfile.TarInfo) -> tuple[str, str]:
    folder, name = posixpath.split(member.name)
    return folder, name.partition(".")[0]


def _described(
    shard: tarfile.TarFile, images: list[tarfile.TarInfo], words: list[tarfile.TarInfo], options: SourceOptions
) -> Iterable[_Sample]:
    """Words are for all the pictures of their key, unless they have one's whole name, as `2021.06.14.txt` has."""
    samples = [_Sample(image, [], {}, []) for image in images]
    by_stem = defaultdict(list)
    for sample in samples:
        by_stem[posixpath.splitext(sample.image.name)[0]].append(sample)
    for member in words:
        stem, suffix = posixpath.splitext(member.name)
        content = (shard.extractfile(member) or io.BytesIO()).read(MAX_SIDECAR_BYTES + 1)
        for sample in by_stem.get(stem, samples):
            try:
                _add_words(sample, content, suffix.lower(), options)
            except (SourceError, ValueError, RecursionError) as error:
                sample.problems.append(f"its {suffix} cannot be read: {error}")
    return samples


def _add_words(sample: _Sample, content: bytes, suffix: str, options: SourceOptions) -> None:
    if suffix != ".json":
        lines = sidecar_metadata(content, suffix, options.encoding).lines
        sample.words.append(Description(labels=lines) if suffix == ".cls" else Description(lines))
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
        name = posixpath.normpath(f"/{sample.image.name}").lstrip("/")
        images.append(_Image(name, sample.image.offset_data, sample.image.size, given_id, words, sample.problems))
    if images:
        images[0].problems.extend(fields.problems())
    return images
