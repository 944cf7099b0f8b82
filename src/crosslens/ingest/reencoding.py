"""Moves a collection to another space, which is built beside the old one while searches go on."""

from dataclasses import dataclass

from crosslens.errors import EncoderError, NeedsForceError
from crosslens.index.snapshot import Snapshot
from crosslens.ingest.backlog import Backlog
from crosslens.ingest.workers import Workers
from crosslens.models.saved import ModelRegistry
from crosslens.records import EncoderSpec
from crosslens.store import Store
from crosslens.store.spaces import Space


@dataclass(frozen=True)
class ReencodeReport:
    """`retrain` names the models that were trained on another encoder's vectors, and cannot be used with this one."""

    encoder: EncoderSpec
    previous: EncoderSpec
    items: int
    unread: int
    """The images that could not be read. Their items are found by their words until `index` can read them."""
    retrain: list[str]


def reencode(store: Store, backlog: Backlog, models: ModelRegistry, workers: Workers, *, force: bool) -> ReencodeReport:
    """Move to the space of the workers' encoder. The caller holds the indexer's lock."""
    old = store.spaces.active()
    assert old
    if store.items.has_ready_vectors():
        raise EncoderError(
            "Ready vectors have no images to encode again. `remove` their source, or index new vectors with another -c."
        )
    spec, unfinished, unread = workers.encoder().spec, store.spaces.unfinished(), 0
    if unfinished and unfinished.spec != spec:
        store.spaces.retire(unfinished)
        unfinished = None
    if spec != old.spec:
        workers.encoder().prepare()
        unread = _build_and_switch(
            store, backlog, unfinished or store.spaces.create(spec, "building"), workers, force=force
        )
    retrain = [manifest.name for manifest in models.manifests() if not manifest.fits(spec)]
    return ReencodeReport(spec, old.spec, store.items.count(), unread, retrain)


def _build_and_switch(store: Store, backlog: Backlog, space: Space, workers: Workers, *, force: bool) -> int:
    while True:
        unread = backlog.clear(space, workers)
        if unread and not force:
            raise NeedsForceError(
                f"{unread:,} of the images cannot be read or have changed, so searches still use the old encoder. "
                "Mount them or run `crosslens index`, which names them, then run `reencode` again, which resumes. "
                "--force switches without them."
            )
        Snapshot(store, space).prepare()
        with store.transaction():
            caught_up, _ = store.vectors(space).progress()
            latest = store.changes.latest().number
            if latest == caught_up or not any(
                backlog.lacking(space, caught_up, latest)
            ):  # else it was edited meanwhile
                store.spaces.activate(space)
                store.models.set_history([])
                store.comparisons.end()
                return unread
