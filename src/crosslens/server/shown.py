"""Checks what a public server is told to show and to keep to, against what its source has."""

import difflib
from dataclasses import replace

from crosslens.collection import Collection
from crosslens.errors import QueryError, SourceError
from crosslens.media.metadata import FIELDS
from crosslens.records import Entry
from crosslens.search.filters import STANDS_FOR, Condition
from crosslens.server.policy import LISTS, Policy
from crosslens.sources.listing import list_source
from crosslens.sources.places import may_exist, resolved
from crosslens.sources.request import ListRequest

_OF_EVERY_ITEM = {*LISTS, "id", "group", "date", "year", "folder", "source", *FIELDS}
_CAPTION_COLUMNS = ("title", "name", "description", "caption")


def checked(policy: Policy, collection: Collection) -> Policy:
    """Refuse a name that no item has. `category` and `tags` stand for labels and keywords, unless they are fields."""
    if not policy.public:
        return policy
    filtered = {Condition.parse(condition).name for condition in policy.where}
    fields = set(collection.field_names()) - {"label", "keyword"}
    if (policy.visible | filtered) - fields - _OF_EVERY_ITEM:
        fields |= _fields_to_come(policy, collection)
    known = fields | _OF_EVERY_ITEM
    standing_in = STANDS_FOR | {"label": "label", "keyword": "keyword"}
    for option, names in (("--show", policy.visible), ("--where", filtered)):
        for name in sorted(names - known - standing_in.keys()):
            near = ["captions"] if name in _CAPTION_COLUMNS else difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]}?" if near else f"Choose from {', '.join(sorted(known))}."
            raise QueryError(f"{option} names {name!r}, which no item has. {hint}")
    shown = [name if name in known else f"{standing_in[name]}s" for name in policy.visible]
    return replace(policy, shown=shown)


def _fields_to_come(policy: Policy, collection: Collection) -> set[str]:
    """Return the fields of a source that is about to be indexed."""
    if not (policy.source and may_exist(policy.source)):
        return set()
    request = ListRequest(collection=collection.path, cache=collection.path / "cache")
    try:
        entries = (one for one in list_source(resolved(policy.source), request) if isinstance(one, Entry))
        return {name for entry in entries if entry.description for name in entry.description.fields}
    except SourceError:
        if collection.sources():  # it may need the options that it was indexed with
            return set()
        raise
