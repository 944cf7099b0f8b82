"""A summary of what a collection holds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from crosslens.records import EncoderSpec, PassedOver, Skipped, printable
from crosslens.sources.places import may_exist
from crosslens.store import Store
from crosslens.store.sources import UPLOADS, Source

_DELETED_LISTED = 1000


class SourceInfo(NamedTuple):
    """A source. Its `key` is permanent, while its `location` is that of its latest version."""

    key: int
    name: str
    location: str
    earlier_locations: list[str]


@dataclass(frozen=True)
class Status:
    """`missing` counts the items whose files have gone, and `labels` the items that have each label."""

    path: str
    items: int = 0
    missing: int = 0
    captions: int = 0
    captions_pending: int = 0
    clicks: int = 0
    labels: dict[str, int] = field(default_factory=dict)
    encoder: EncoderSpec | None = None
    model: str = "zero-shot"
    sources: list[dict[str, Any]] = field(default_factory=list)
    fields: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    deleted: int = 0
    deleted_ids: list[str] = field(default_factory=list)
    """Those of the first thousand items that the owner has deleted, for `revert`."""
    building: EncoderSpec | None = None
    """The encoder that `reencode` is moving the collection to, or was when it stopped."""
    passed_over: list[PassedOver] = field(default_factory=list)


def location_of(store: Store, source: Source) -> str:
    """Return a source's path as the user knows it."""
    return store.uploads if source.location == UPLOADS else source.location


def read_status(store: Store, model: str) -> Status:
    """Count everything."""
    space, building, hidden = store.spaces.active(), store.spaces.unfinished(), store.items.hidden()
    deleted = [public_id for _, public_id, is_deleted in hidden if is_deleted]
    hidden_keys, sources = [key for key, _, _ in hidden], store.sources.all()
    pending = 0
    if space:
        caught_up, incomplete = store.vectors(space).progress()
        pending = len(
            store.vectors(space).lacking_captions(0 if incomplete else caught_up, store.changes.latest().number)
        )
    return Status(
        path=printable(store.name),
        items=store.items.count(),
        missing=len(hidden) - len(deleted),
        captions=store.captions.count(),
        captions_pending=pending,
        clicks=store.clicks.total(),
        labels=store.fields.counts("label"),
        encoder=space.spec if space else None,
        model=model,
        sources=[
            {
                "key": source.key,
                "name": source.name,
                "location": printable(location_of(store, source)),
                "items": store.listings.count_items(source.key)
                - len(store.listings.among(source.key, hidden_keys, leaving_too=False)),
                "reachable": source.location == UPLOADS or may_exist(location_of(store, source)),
            }
            for source in sources
        ],
        fields=sorted({*store.fields.names(), "source"}) if sources else [],
        skipped=store.sources.skipped(),
        deleted=len(deleted),
        deleted_ids=deleted[:_DELETED_LISTED],
        building=building.spec if building else None,
        passed_over=store.sources.passed_over(),
    )
