"""A summary of what a collection holds."""

from dataclasses import dataclass, field
from typing import Any

from crosslens.records import EncoderSpec, Skipped, printable
from crosslens.sources.places import may_exist
from crosslens.store.database import Database
from crosslens.store.filters import field_names
from crosslens.store.sources import read_sources
from crosslens.store.vectors import stored_encoder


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


def read_status(database: Database, model: str) -> Status:
    """Count everything."""
    present = database.value("SELECT count(*) FROM items WHERE present")
    missing = database.value("SELECT count(*) FROM items") - present
    counts = dict(database.execute("SELECT source, count(*) FROM listings WHERE listed GROUP BY source"))
    hidden_captions = "SELECT count(*) FROM items CROSS JOIN captions ON item = items.key WHERE NOT present"
    return Status(
        path=printable(str(database.folder)),
        items=present,
        missing=missing,
        captions=database.value("SELECT count(*) FROM captions") - (missing and database.value(hidden_captions)),
        captions_pending=database.value("SELECT count(*) FROM captions WHERE NOT encoded"),
        clicks=database.value("SELECT coalesce(sum(clicks), 0) FROM clicks"),
        labels=dict(database.execute("SELECT value, count(*) FROM fields WHERE name = 'label' GROUP BY value")),
        encoder=stored_encoder(database),
        model=model,
        sources=[
            {
                "name": source.name,
                "location": printable(source.location),
                "items": counts.get(source.key, 0),
                "reachable": may_exist(source.location),
            }
            for source in read_sources(database)
        ],
        fields=field_names(database),
        skipped=[Skipped(*row) for row in database.execute("SELECT path, reason FROM skipped")],
    )
