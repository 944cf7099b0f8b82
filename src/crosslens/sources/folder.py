"""A folder or prefix of pictures, with its WebDataset shards, Photos libraries and imagefolder `metadata.*` tables."""

import operator
import os
from collections import deque
from typing import NamedTuple

from crosslens.errors import SourceError
from crosslens.records import FOLDER, PassedOver, Skipped, Unreachable
from crosslens.sources.apple_photos import DATABASE, LIBRARY_SUFFIXES, ORIGINALS, Library, read_library
from crosslens.sources.folder_contents import FolderContents
from crosslens.sources.names import TABLE_SUFFIXES, kind_of
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.trees import Child, Tree

_SYSTEMS = "hidden, or kept by a system or a program for itself"


class ScopeTooNarrowError(Exception):
    """A part of a source has a link, table or shard, whose meaning depends on the rest."""


class _Folder(NamedTuple):
    """`prefix` is its path under the source. Unless it `is_deep`, its subfolders are left alone."""

    path: str
    prefix: str
    is_deep: bool = True
    library: Library | None = None


class FolderWalk:
    """Lists every picture once, in a fixed order, and accounts for every other file.

    A subfolder that was another drive and has become empty is unplugged, not emptied.
    """

    def __init__(self, tree: Tree, root: str, request: ListRequest) -> None:
        self._tree, self._root, self._request = tree, root, request
        self._seen = {str(request.collection)}
        self._folders = deque(self._starts())
        self._links: deque[tuple[str, str]] = deque()

    def _starts(self) -> list[_Folder]:
        scope = self._request.scope
        if not scope:
            return [_Folder(self._root, "")]
        starts = []
        for path in sorted(scope.trees | scope.folders):
            if os.path.realpath(path) != path:
                raise ScopeTooNarrowError
            if os.path.isdir(path):
                prefix = "" if path == self._root else os.path.relpath(path, self._root).replace(os.sep, "/") + "/"
                starts.append(_Folder(path, prefix, is_deep=scope.has_tree(path)))
        return starts

    def __iter__(self) -> Found:
        for mount in sorted(self._request.mounts):
            if not os.path.isdir(mount) or not os.listdir(mount):
                yield Unreachable(mount, "this drive is not mounted")
        while self._folders or self._links:
            # Links go last, so that a file which is also reached directly is named by its real place.
            if self._folders:
                yield from self._list_folder(self._folders.popleft())
            else:
                yield from self._follow(*self._links.popleft())

    def _list_folder(self, folder: _Folder) -> Found:
        if folder.path in self._seen:
            return
        self._seen.add(folder.path)
        try:
            children = sorted(self._tree.children(folder.path), key=operator.attrgetter("name"))
        except OSError as error:
            yield Unreachable(folder.path, f"cannot be read: {error.strerror}")
            return
        if folder.prefix and os.path.ismount(folder.path):
            self._request.mounts.add(folder.path)
        if folder.path.lower().endswith(LIBRARY_SUFFIXES):
            yield from self._enter_library(folder, children)
            return
        contents = FolderContents(self._tree, self._request, folder.prefix, folder.library)
        # A file that is also reached directly is named by its real place.
        for child in sorted(children, key=lambda child: child.is_symlink()):
            yield from self._sort_out(child, folder, contents)
        yield from contents

    def _sort_out(self, child: Child, folder: _Folder, contents: FolderContents) -> Found:
        name, is_link = child.name.lower(), child.is_symlink()
        kind = kind_of(name)
        if kind == "clutter":
            yield _passed_over(child, _SYSTEMS)
        elif child.is_dir(follow_symlinks=False):
            if folder.is_deep:
                self._folders.append(folder._replace(path=child.path, prefix=f"{folder.prefix}{child.name}/"))
        elif self._request.scope and (kind in ("metadata", "tar") or (is_link and (kind or folder.is_deep))):
            raise ScopeTooNarrowError
        elif kind == "metadata":
            from crosslens.sources.catalogue import list_metadata

            yield from list_metadata(self._tree, child.path, folder.prefix, self._request)
        elif kind == "sidecar":
            contents.sidecars[child.path] = name
        elif kind:
            files = contents.tars if kind == "tar" else contents.media
            files.append((child, os.path.realpath(child.path) if is_link else child.path))
        elif is_link:
            if folder.is_deep:
                self._links.append((child.path, folder.prefix + child.name))
        else:
            yield _unsupported(child.path)

    def _enter_library(self, folder: _Folder, children: list[Child]) -> Found:
        """Its other folders hold several previews of each photo."""
        try:
            library = read_library(folder.path)
        except SourceError as error:
            yield Unreachable(folder.path, str(error))
            return
        for child in children:
            if child.name.lower() in ORIGINALS and child.is_dir():
                self._folders.append(_Folder(child.path, f"{folder.prefix}{child.name}/", library=library))
            elif not (library.metadata and DATABASE.startswith(f"{child.name}/")):
                yield _passed_over(child, "a Photos library's own, and no original")

    def _follow(self, link: str, name: str) -> Found:
        target = os.path.realpath(link)
        if os.path.isdir(target):
            if self._root.startswith(os.path.join(target, "")):  # it would pull in everything beside the source
                yield PassedOver(FOLDER, "a link to a parent of the source", 1, link)
            else:
                self._folders.append(_Folder(target, f"{name}/"))
        elif os.path.exists(target):
            yield _unsupported(link)
        else:
            inside = target.startswith(os.path.join(self._root, ""))
            problem = Skipped if inside else Unreachable
            yield problem(target, f"the link {name} leads nowhere")


def _passed_over(child: Child, reason: str) -> PassedOver:
    if child.is_dir(follow_symlinks=False):
        return PassedOver(FOLDER, reason, 1, child.path)
    return PassedOver.file(child.path, reason)


def _unsupported(path: str) -> PassedOver:
    if path.lower().endswith(TABLE_SUFFIXES):
        return PassedOver.file(path, "a table is indexed by name, not with its folder")
    return PassedOver.file(path, "not a supported picture or video")
