"""The files of one folder as entries, each with its sidecars and its stack."""

import os
from contextlib import suppress
from dataclasses import dataclass, field

from crosslens.description import Description
from crosslens.locators import locate
from crosslens.media import is_video
from crosslens.records import Entry, PassedOver, Skipped, Unreachable, printable
from crosslens.sources import takeout
from crosslens.sources.apple_photos import Library
from crosslens.sources.names import shards_among
from crosslens.sources.places import has_neighbours
from crosslens.sources.request import Found, ListRequest
from crosslens.sources.sidecars import is_trashed, pair_up, stamped
from crosslens.sources.stacks import shared_stem, stacks_among
from crosslens.sources.trees import Child, Tree


@dataclass
class FolderContents:
    """`prefix` is the folder's path under the source. Each file comes with its real path."""

    tree: Tree
    request: ListRequest
    prefix: str
    library: Library | None
    media: list[tuple[Child, str]] = field(default_factory=list)
    tars: list[tuple[Child, str]] = field(default_factory=list)
    sidecars: dict[str, str] = field(default_factory=dict)
    """Their lower-case names, by their paths."""

    def __iter__(self) -> Found:
        yield from self._list_media()
        if self.tars:
            yield from self._list_tars()

    def _list_tars(self) -> Found:
        from crosslens.sources.shards import Shard, list_shards

        numbered, shards = shards_among(child.name.lower() for child, _ in self.tars), []
        for child, path in self.tars:
            if child.name.lower() not in numbered:
                yield PassedOver.file(path, "not numbered as a shard is; index it by name if it is one")
            elif isinstance(stamp := self._stamp(child, path), str):
                shards.append(Shard(path, f"{self.prefix}{child.name}/", stamp))
            else:
                yield stamp
        yield from list_shards(shards, self.request)

    def _list_media(self) -> Found:
        paths = {child.name: child.path for child, _ in self.media}
        leads = stacks_among(paths)
        paired = pair_up([name.lower() for name in paths], self.sidecars) if self.sidecars else {}
        is_a_bin = os.path.basename(self.prefix[:-1]).lower() in takeout.BINS
        label = printable(os.path.basename(self.prefix[:-1])) if self.request.options.folder_labels else ""
        for child, path in self.media:
            if self.library and shared_stem(child.name) in self.library.hidden:
                yield PassedOver.file(path, "hidden or deleted in Photos")
            elif is_a_bin and any(map(is_trashed, paired.get(child.name.lower(), []))):
                yield PassedOver.file(path, "deleted in Google Photos")
            elif path in self.request.busy:
                continue
            elif isinstance(stamp := self._stamp(child, path), str):
                lead = leads.get(child.name, "")
                description = None
                if label or lead:
                    description = Description(labels=[label] if label else [])
                    description.group = lead and printable(self.prefix + lead)
                beside = paired.get(child.name.lower(), [])
                if is_video(child.name) and not beside:  # Takeout describes a Live Photo once
                    beside = [one for one in paired.get(lead.lower(), []) if one.lower().endswith(".json")]
                if lead and lead != child.name:
                    beside = [*beside, paths[lead]]  # its date says whether this is the same shot
                yield Entry(
                    locate(path), self.prefix + child.name, stamp, "", description, self._stamped(child, beside)
                )
            else:
                yield stamp
        for path in sorted(self.sidecars.keys() - {path for own in paired.values() for path in own}):
            yield PassedOver.file(path, "not a sidecar of any picture; a table is indexed by name")

    def _stamp(self, child: Child, path: str) -> str | Skipped | PassedOver:
        try:
            return self.tree.stamp(child.path) or PassedOver.file(path, "not a regular file")
        except OSError as error:
            deleted = isinstance(error, FileNotFoundError) and has_neighbours(path)
            return (Skipped if deleted else Unreachable)(path, f"cannot be read: {error.strerror}")

    def _stamped(self, child: Child, sidecars: list[str]) -> str:
        pairs = []
        if self.library and (said := self.library.metadata.get(shared_stem(child.name))):
            pairs.append((self.library.database, said))
        for path in sidecars:
            with suppress(OSError):  # a link that leads nowhere
                if stamp := self.tree.stamp(path):
                    pairs.append((path, stamp))
        return stamped(pairs)
