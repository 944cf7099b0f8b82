"""A folder of images, with its sidecars, its WebDataset shards and any imagefolder `metadata.*` tables."""

import json
import os
import stat
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace

from crosslens.errors import SourceError
from crosslens.images import SUFFIXES
from crosslens.records import Description, Entry, Skipped, Unreachable, printable
from crosslens.sources.options import METADATA_NAMES, SIDECAR_SUFFIXES, SourceOptions
from crosslens.sources.places import is_shard
from crosslens.sources.stamps import has_neighbours, stamp_of

# Thumbnails, bins and snapshots that NAS boxes and operating systems keep among the photos.
_CLUTTER = {
    *("@eadir", "@recycle", "@recently-snapshot", "@__thumb", "#recycle", "#snapshot", "$recycle.bin"),
    *("__macosx", "system volume information", "lost+found"),
}


class FolderWalk:
    """Lists every image once, in a fixed order, leaving out hidden names and the folder `avoid`.

    `mounts` holds the subfolders that were other drives on the last walk, and is brought up to date.
    One that has become empty is unplugged, not emptied.
    """

    def __init__(self, root: str, options: SourceOptions, *, avoid: str, mounts: set[str]) -> None:
        self._root, self._options, self._mounts = root, options, mounts
        self._seen = {avoid}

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
                children = sorted((child.name, child) for child in scan if child.name[0] != ".")
        except OSError as error:
            yield Unreachable(folder, f"cannot be read: {error.strerror}")
            return
        if prefix and os.path.ismount(folder):
            self._mounts.add(folder)
        images, sidecars = [], defaultdict(list)
        for name, child in children:
            lower = name.lower()
            dot = lower.rfind(".")
            if lower in _CLUTTER or lower.endswith(".lrdata"):
                continue
            if child.is_dir(follow_symlinks=False):
                self._folders.append((child.path, f"{prefix}{name}/"))
            elif lower in METADATA_NAMES:
                yield from self._list_metadata(child.path, prefix)
            elif lower[dot:] in SIDECAR_SUFFIXES:
                sidecars[lower[:dot]].append(child.path)
            elif lower[dot:] in SUFFIXES or is_shard(lower):
                images.append((child, lower, lower[:dot]))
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
            if stat.S_ISREG(status.st_mode) and is_shard(lower_name):
                from crosslens.sources.shards import list_shard

                yield from list_shard(path, f"{prefix}{child.name}/", stamp_of(status), self._options)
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

    def _list_metadata(self, table: str, prefix: str) -> Iterator[Entry | Skipped]:
        from crosslens.sources.catalogue import NoImageColumnError, list_catalogue

        try:
            for found in list_catalogue(table, replace(self._options, images=None)):
                yield found._replace(name=prefix + found.name) if isinstance(found, Entry) else found
        except NoImageColumnError as error:  # some other program's file of the same name
            if self._options.columns:
                raise
            yield Unreachable(table, str(error))
        except OSError as error:
            raise SourceError(f"Cannot read {table}: {error.strerror}. Fix its permissions or move it.") from error


def _stamped(paths: list[str]) -> str | None:
    pairs = [(path, stamp_of(os.stat(path))) for path in paths if os.path.isfile(path)]
    return json.dumps(pairs) if pairs else None
