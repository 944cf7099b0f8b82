"""Gets things out of a collection: copies of items' files, and sidecars with the owner's words. Nothing is replaced."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from crosslens.errors import QueryError
from crosslens.facade import PathLike, touches_disk
from crosslens.outputs import sidecars
from crosslens.outputs.copies import copy_under_free_names, namesakes_of, opened
from crosslens.outputs.pictures import OutputReport
from crosslens.outputs.zip_stream import ZipStream
from crosslens.progress import Progress
from crosslens.records import printable
from crosslens.store import Store

__all__ = ["OutputReport", "Outputs"]
_SKIPPED = "skipped.txt"


class Outputs:
    """`Collection.outputs`."""

    def __init__(self, store: Store, progress: Progress) -> None:
        self._store, self._progress, self.path = store, progress, store.folder

    @touches_disk
    def copy(self, keys: Iterable[int], folder: PathLike) -> OutputReport:
        """Copy the files of some items, their stacks and their sidecars into a folder. A taken name gets a number."""
        target, report = self._checked(folder), OutputReport()
        photos = namesakes_of(self._store, keys, report)
        with self._progress("Copying", len(photos)) as advance:
            for pictures in photos:
                try:
                    with ExitStack() as stack:
                        copy_under_free_names(opened(self._store, pictures, report, stack), target, report)
                except OSError as error:
                    report.skip(pictures[0].locator.path, error)
                advance(1)
        return report

    @touches_disk
    def write_sidecars(self, folder: PathLike | None = None) -> OutputReport:
        """Write XMP for each item that has labels or edited keywords, in a copy of its source's tree under `folder`.

        With no `folder`, they go beside the originals.
        """
        target, report = None if folder is None else self._checked(folder), OutputReport()
        for sidecar in sidecars.of_collection(self._store, report):
            sidecar.write(target, report)
        return report

    def zipped(self, keys: Iterable[int]) -> Iterator[bytes]:
        """Yield, a block at a time, a ZIP file of what `copy` writes. `skipped.txt` lists what it lacks."""
        report, stream, taken = OutputReport(), ZipStream(), {_SKIPPED}
        for pictures in namesakes_of(self._store, keys, report):
            with ExitStack() as stack:
                copies = opened(self._store, pictures, report, stack)
                number = next(one for one in count(1) if taken.isdisjoint(copy.name(one).lower() for copy in copies))
                for copy in copies:
                    taken.add(copy.name(number).lower())
                    try:
                        yield from stream.add(printable(copy.name(number)), copy.content)
                    except OSError as error:
                        report.skip(copy.path, error)
        yield from _ending(stream, report)

    def zipped_sidecars(self) -> Iterator[bytes]:
        """Do as `zipped` does, for what `write_sidecars` writes to a folder."""
        report, stream = OutputReport(), ZipStream()
        for sidecar in sidecars.of_collection(self._store, report):
            yield from stream.add(printable(sidecar.name), sidecar.content)
        yield from _ending(stream, report)

    def _checked(self, folder: PathLike) -> Path:
        target = Path(folder).expanduser().resolve()
        if target.exists() and not target.is_dir():
            raise QueryError(f"{target} is a file. Give a folder.")
        for location in [str(self.path), *(source.location for source in self._store.sources.all())]:
            if target.is_relative_to(location):
                raise QueryError(f"{target} is within {location}, which the collection reads. Give a folder outside.")
        return target


def _ending(stream: ZipStream, report: OutputReport) -> Iterator[bytes]:
    if report.skipped:
        yield from stream.add(_SKIPPED, "".join(f"{one.path}: {one.reason}\n" for one in report.skipped).encode())
    yield stream.finish()
