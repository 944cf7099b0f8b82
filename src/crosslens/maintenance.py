"""The changes to a collection that take the indexer's lock, and its backup."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from crosslens.encoders.choice import choose_spec
from crosslens.encoders.custom import PLUG_INS
from crosslens.engine import Engine
from crosslens.errors import (
    CrosslensError,
    EncoderError,
    LockedError,
    NeedsForceError,
    SourceError,
    StoreError,
    UnavailableError,
)
from crosslens.ingest.tally import IndexReport
from crosslens.passwords import without_secrets
from crosslens.records import EncoderSpec, SourceOptions, printable
from crosslens.sources.places import may_exist, resolved
from crosslens.status import location_of
from crosslens.store.address import Address
from crosslens.store.sources import UPLOADS
from crosslens.store.sqlite import storage_errors

if TYPE_CHECKING:
    from crosslens.ingest.downloading import Downloading
    from crosslens.ingest.reencoding import ReencodeReport
    from crosslens.ingest.watching import Changes
    from crosslens.ingest.workers import Workers


@dataclass(frozen=True, kw_only=True)
class EncoderRequest:
    """What the user asked to encode with, and where. `Collection.index` describes the parts."""

    encoder: str = ""
    preset: str | None = None
    device: str = "auto"
    ray: str | None = None

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> EncoderRequest:
        """Move the request's parts out of some options."""
        given = {part.name: options.pop(part.name) for part in fields(cls) if part.name in options}
        encoder = given.get("encoder") or ""
        return cls(
            **given | {"encoder": PLUG_INS.name_of(encoder) if isinstance(encoder, type) else os.fspath(encoder)}
        )


def checked_location(folder: Path, source: str, request: EncoderRequest, options: dict[str, Any]) -> str:
    """Return a source's one spelling, having refused what can be refused before a collection is created."""
    from crosslens.sources.vectors import holds_vectors

    location = resolved(source)
    if not source or not may_exist(location):
        raise SourceError(
            f"There is no file or folder {without_secrets(source)}. Check the path, and that it is mounted."
        )
    if location == str(folder):
        raise SourceError("A collection cannot be its own source. Give -c a folder of its own, which may be inside.")
    if not request.encoder and holds_vectors(location):
        raise SourceError(
            "Ready vectors do not say what made them, and equal width proves nothing. Pass --encoder NAME."
        )
    known = [option.name for option in fields(SourceOptions)]
    if unknown := options.keys() - known:
        raise SourceError(f"There is no option {min(unknown)!r}. Those of a source are {', '.join(known)}.")
    return location


@contextmanager
def _workers(engine: Engine, spec: EncoderSpec, request: EncoderRequest) -> Iterator[Workers]:
    from crosslens.ingest.workers import Workers

    load = functools.partial(engine.slot.load, spec)
    if request.ray:
        from crosslens.ingest.cluster import Cluster
        from crosslens.ingest.ray_session import connected

        with connected(request.ray):
            yield Cluster(load, request.device, address=request.ray)
    else:
        yield Workers(load, request.device)


def index(
    engine: Engine,
    location: str,
    request: EncoderRequest,
    options: dict[str, Any],
    *,
    name: str | None,
    partial: bool,
    force: bool,
    downloading: Downloading,
    changes: Changes | None = None,
) -> IndexReport:
    """Add or refresh a source, or apply a delta to one."""
    from crosslens.ingest.indexer import Indexer
    from crosslens.ingest.previewing import Previewer
    from crosslens.ingest.scanning import Scanner
    from crosslens.ingest.streaming import in_background

    store = engine.store
    if name is not None and not (name := " ".join(printable(name).split())):
        raise SourceError("A source's name cannot be empty.")
    if Path(location).is_relative_to(store.uploads):  # each was indexed as it was added, under its own id
        source = store.sources.at(UPLOADS) or store.sources.new(UPLOADS)
        return IndexReport(store.uploads, 0, 0, 0, 0, store.listings.count_items(source.key), 0, [], source.name)
    if options.get("images"):
        options = options | {"images": resolved(options["images"])}
    if options.get("columns"):
        columns = {
            role: [names] if isinstance(names, str) else list(names) for role, names in options["columns"].items()
        }
        options = options | {"columns": columns}
    scanner = Scanner(store, location, options, engine.progress, force=force, partial=partial, downloading=downloading)
    if changes:
        scanner.scope, scanner.busy = changes
    with store.indexing():
        spec = choose_spec(engine.fixed_encoder(), request.encoder, request.preset)
        previewer = Previewer(store)

        def keep_up() -> None:
            if not store.is_shared:  # else each server follows by itself
                engine.refresh_caches()
            engine.share_encoders()
            previewer.keep_up()

        with _workers(engine, spec, request) as workers:
            scanner.map = workers.map
            with in_background(keep_up) as after_commit:
                indexer = Indexer(store, spec, workers, engine.backlog, engine.progress, after_commit)
                report = indexer.update(scanner, name) if partial else indexer.index(scanner, name)
            previewer.finish(workers.map, engine.progress)
        engine.tidy_up()
    return report


def watch(
    engine: Engine, location: str, run: Callable[..., IndexReport], stop: Event, *, force: bool
) -> Iterator[IndexReport | CrosslensError]:
    """Call `run` with each change of a source. A refusal is yielded, since the next change may put it right."""
    from crosslens.ingest.watching import Changes, Watcher

    source, is_current = engine.store.sources.at(location), False
    size = engine.store.listings.count_items(source.key) if source else 0
    for changes in Watcher(location, engine.store.folder, stop, size=size):
        while not stop.is_set():
            try:
                with storage_errors(engine.store.folder):
                    report = run(changes=changes if is_current else Changes(None, changes.busy), force=force)
            except LockedError, UnavailableError:
                stop.wait(1)
                continue
            except (SourceError, StoreError) as error:
                # A refused removal must not hold up new photos elsewhere. After anything else, nothing is known.
                is_current = isinstance(error, NeedsForceError) and source is not None
                yield error
            else:
                is_current, source = True, source or engine.store.sources.at(location)
                yield report
            force = False
            break


def reencode(engine: Engine, request: EncoderRequest, *, force: bool) -> ReencodeReport:
    """Move the collection to another encoder or preset or, given neither, finish a move that was stopped."""
    from crosslens.ingest import reencoding

    store = engine.store
    with store.indexing():
        now, unfinished = engine.searchers.spec(), store.spaces.unfinished()
        if request.encoder:
            spec = choose_spec(None, request.encoder, request.preset)
        elif request.preset:
            spec = EncoderSpec(now.name, now.revision, request.preset)
        elif unfinished:
            spec = unfinished.spec
        else:
            raise EncoderError(
                f"Say what to move to, with --encoder or --preset. It has {now.name}, preset {now.preset}."
            )
        with _workers(engine, spec, request) as workers:
            report = reencoding.reencode(store, engine.backlog, engine.models, workers, force=force)
        engine.tidy_up()
    return report


def remove(engine: Engine, source: str, *, force: bool) -> int:
    """Forget a source, given by path or name."""
    from crosslens.ingest.removing import remove_source

    store = engine.store
    with store.indexing():
        sources = store.sources.all()
        found = [known for known in sources if location_of(store, known) == resolved(source)]
        found += [known for known in sources if known.name == source]
        if not found:
            names = ", ".join(known.name for known in sources) or "none"
            raise SourceError(f"{source} is not a source of this collection. Its sources: {names}.")
        count = remove_source(store, found[0], force=force)
        engine.tidy_up()
    return count


def copy(engine: Engine, target: Address) -> None:
    """Copy the collection. The copy appears whole or not at all."""
    from crosslens.ingest.previewing import Previewer
    from crosslens.ingest.streaming import in_threads

    with ExitStack() as stack:
        with engine.progress("Copying", None) as advance:
            draft = stack.enter_context(engine.store.copied(target, advance))
        Previewer(draft).finish(in_threads, engine.progress)
