"""A folder or prefix of images, with its sidecars, its WebDataset shards and any imagefolder `metadata.*` tables."""

import json
import operator
import os
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress

from crosslens.description import Description
from crosslens.locators import File, S3Object, in_s3
from crosslens.records import Entry, Skipped, Unreachable, printable
from crosslens.sources.names import FileKind, kind_of
from crosslens.sources.places import has_neighbours
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.trees import Child, Tree


class FolderWalk:
    """Lists every image once, in a fixed order, leaving out hidden names and the collection's own folder.

    A subfolder that was another drive and has become empty is unplugged, not emptied.
    """

    def __init__(self, tree: Tree, root: str, request: ListRequest) -> None:
        self._tree, self._root, self._request = tree, root, request
        self._locator = S3Object if in_s3(root) else File
        self._seen = {str(request.collection)}
        self._folders = deque([(root, "")])
        self._links: deque[tuple[str, str]] = deque()

    def __iter__(self) -> Found:
        for mount in sorted(self._request.mounts):
            if not os.path.isdir(mount) or not os.listdir(mount):
                yield Unreachable(mount, "this drive is not mounted")
        while self._folders or self._links:
            # Links go last, so that a file which is also reached directly is named by its real place.
            if self._folders:
                yield from self._list_folder(*self._folders.popleft())
            else:
                yield from self._follow(*self._links.popleft())

    def _list_folder(self, folder: str, prefix: str) -> Found:
        if folder in self._seen:
            return
        self._seen.add(folder)
        try:
            children = sorted(self._tree.children(folder), key=operator.attrgetter("name"))
        except OSError as error:
            yield Unreachable(folder, f"cannot be read: {error.strerror}")
            return
        if prefix and os.path.ismount(folder):
            self._request.mounts.add(folder)
        files: list[tuple[Child, str, FileKind]] = []
        linked_files: list[tuple[Child, str, FileKind]] = []
        sidecars: dict[str, list[str]] = defaultdict(list)
        for child in children:
            kind = kind_of(child.name.lower())
            if kind == "clutter":
                continue
            if child.is_dir(follow_symlinks=False):
                self._folders.append((child.path, f"{prefix}{child.name}/"))
            elif kind == "metadata":
                from crosslens.sources.catalogue import list_metadata

                yield from list_metadata(self._tree, child.path, prefix, self._request)
            elif kind == "sidecar":
                sidecars[child.name.lower().rpartition(".")[0]].append(child.path)
            elif kind and child.is_symlink():
                linked_files.append((child, os.path.realpath(child.path), kind))
            elif kind:
                files.append((child, child.path, kind))
            elif child.is_symlink():
                self._links.append((child.path, prefix + child.name))
        yield from self._list_files(files + linked_files, sidecars, prefix)

    def _list_files(
        self, files: list[tuple[Child, str, FileKind]], sidecars: dict[str, list[str]], prefix: str
    ) -> Found:
        label = printable(os.path.basename(prefix[:-1])) if self._request.options.folder_labels else ""
        description = Description(labels=[label]) if label else None
        for child, path, kind in files:
            try:
                stamp = self._tree.stamp(child.path)
            except OSError as error:
                deleted = isinstance(error, FileNotFoundError) and has_neighbours(path)
                problem = Skipped if deleted else Unreachable
                yield problem(path, f"cannot be read: {error.strerror}")
                continue
            if stamp and kind == "shard":
                from crosslens.sources.shards import list_shard

                yield from list_shard(path, f"{prefix}{child.name}/", stamp, self._request)
            elif stamp:
                beside = self._stamped(child.name.lower(), sidecars) if sidecars else ""
                yield Entry(self._locator(path), prefix + child.name, stamp, "", description, beside)

    def _stamped(self, name: str, sidecars: dict[str, list[str]]) -> str:
        """Return the paths and stamps of an image's sidecars, which are named like `a.txt` or `a.jpg.txt`."""
        pairs = []
        for path in sidecars.get(name.rpartition(".")[0], []) + sidecars.get(name, []):
            with suppress(OSError):  # a link that leads nowhere
                if stamp := self._tree.stamp(path):
                    pairs.append((path, stamp))
        return json.dumps(pairs) if pairs else ""

    def _follow(self, link: str, name: str) -> Iterator[Skipped]:
        target = os.path.realpath(link)
        if os.path.isdir(target):
            # A link to a parent of the source would pull in everything beside the source.
            if not self._root.startswith(os.path.join(target, "")):
                self._folders.append((target, f"{name}/"))
        elif not os.path.exists(target):
            inside = target.startswith(os.path.join(self._root, ""))
            problem = Skipped if inside else Unreachable
            yield problem(target, f"the link {name} leads nowhere")
