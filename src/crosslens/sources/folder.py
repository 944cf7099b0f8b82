"""A folder of images, with its sidecars, its WebDataset shards and any imagefolder `metadata.*` tables."""

import json
import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

from crosslens.records import Description, Entry, Skipped, Unreachable, printable
from crosslens.sources.names import role_of
from crosslens.sources.options import SourceOptions
from crosslens.sources.stamps import has_neighbours, stamp_of


class FolderWalk:
    """Lists every image once, in a fixed order, leaving out hidden names and the collection's own folder.

    `mounts` holds the subfolders that were other drives on the last walk, and is brought up to date.
    One that has become empty is unplugged, not emptied.
    """

    def __init__(self, root: str, options: SourceOptions, *, collection: Path, mounts: set[str]) -> None:
        self._root, self._options, self._mounts = root, options, mounts
        self._collection, self._seen = collection, {str(collection)}

    def __iter__(self) -> Iterator[Entry | Skipped]:
        for mount in sorted(self._mounts):
            if not os.path.isdir(mount) or not os.listdir(mount):
                yield Unreachable(mount, "this drive is not mounted")
        self._folders = deque([(self._root, "")])
        self._links: deque[tuple[str, str]] = deque()
        while self._folders or self._links:
            # Links go last, so that a file which is also reached directly is named by its real place.
            if self._folders:
                yield from self._list_folder(*self._folders.popleft())
            else:
                yield from self._follow(*self._links.popleft())

    def _list_folder(self, folder: str, prefix: str) -> Iterator[Entry | Skipped]:
        if folder in self._seen:
            return
        self._seen.add(folder)
        try:
            with os.scandir(folder) as scan:
                children = sorted((child.name, child) for child in scan)
        except OSError as error:
            yield Unreachable(folder, f"cannot be read: {error.strerror}")
            return
        if prefix and os.path.ismount(folder):
            self._mounts.add(folder)
        images, sidecars = [], defaultdict(list)
        for name, child in children:
            lower = name.lower()
            role, stem = role_of(lower), lower.rpartition(".")[0]
            if role == "clutter":
                continue
            if child.is_dir(follow_symlinks=False):
                self._folders.append((child.path, f"{prefix}{name}/"))
            elif role == "metadata":
                from crosslens.sources.catalogue import list_metadata

                yield from list_metadata(child.path, prefix, self._options)
            elif role == "sidecar":
                sidecars[stem].append(child.path)
            elif role:
                images.append((child, lower, stem))
            elif child.is_symlink():
                self._links.append((child.path, prefix + name))
        yield from self._list_images(images, sidecars, prefix)

    def _list_images(
        self, images: list[tuple[os.DirEntry[str], str, str]], sidecars: dict[str, list[str]], prefix: str
    ) -> Iterator[Entry | Skipped]:
        label = printable(os.path.basename(prefix[:-1])) if self._options.folder_labels else ""
        description = Description(labels=[label]) if label else None
        for child, lower_name, stem in sorted(images, key=lambda image: image[0].is_symlink()):
            path = os.path.realpath(child.path) if child.is_symlink() else child.path
            try:
                status = child.stat()
            except OSError as error:
                deleted = isinstance(error, FileNotFoundError) and has_neighbours(path)
                yield (Skipped if deleted else Unreachable)(path, f"cannot be read: {error.strerror}")
                continue
            if stat.S_ISREG(status.st_mode) and lower_name.endswith(".tar"):
                from crosslens.sources.shards import list_shard

                yield from list_shard(path, f"{prefix}{child.name}/", stamp_of(status), self._options, self._collection)
            elif stat.S_ISREG(status.st_mode):
                beside = _stamped(sidecars.get(stem, []) + sidecars.get(lower_name, [])) if sidecars else None
                yield Entry(path, prefix + child.name, stamp_of(status), None, description, beside)

    def _follow(self, link: str, name: str) -> Iterator[Skipped]:
        target = os.path.realpath(link)
        if os.path.isdir(target):
            # A link to a parent of the source would pull in everything beside the source.
            if not self._root.startswith(os.path.join(target, "")):
                self._folders.append((target, f"{name}/"))
        elif not os.path.exists(target):
            inside = target.startswith(os.path.join(self._root, ""))
            yield (Skipped if inside else Unreachable)(target, f"the link {name} leads nowhere")


def _stamped(paths: list[str]) -> str | None:
    pairs = [(path, stamp_of(os.stat(path))) for path in paths if os.path.isfile(path)]
    return json.dumps(pairs) if pairs else None
