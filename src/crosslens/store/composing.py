"""Works out what an item is from its listings and edits. Nothing here touches the database."""

import os
import posixpath
from typing import NamedTuple

from crosslens.description import Description, distinct
from crosslens.media.dates import date_in_name, days_between
from crosslens.media.metadata import Metadata, says_anything
from crosslens.store.edits import Edits
from crosslens.store.listing import Listing, State
from crosslens.terms import fold

_LONGEST_LIVE_PHOTO = 6  # seconds
_NOTHING = Description()


class Composed(NamedTuple):
    """An item as its sources and its owner describe it. The first of `listings` names it."""

    listings: list[Listing]
    pictures: list[Listing]
    description: Description
    recorded: frozenset[str] = frozenset()
    """The fields that have their values from its files, and not from a table or an edit."""

    @property
    def wanted_id(self) -> str:
        """Its table's id, else its path under the source."""
        return self.listings[0].id or self.listings[0].name

    @property
    def paths(self) -> bytes:
        """The paths of its pictures, joined as they are stored. A ready vector has none."""
        return b"\0".join([os.fsencode(one.path) for one in self.pictures if one.asset and one.asset.width])

    @property
    def size(self) -> tuple[int | None, int | None]:
        """The width and height of its first picture."""
        cover = self.pictures[0].asset if self.pictures else None
        return (cover.width, cover.height) if cover else (None, None)


def compose(stored: list[Listing], edits: Edits | None) -> Composed | None:
    """Return an item, or None if nothing lists it now, or it has neither a picture nor an id with words."""
    listings = current(stored)
    own = [listing for listing in listings if not listing.refers]
    if not own and all(listing.refers for listing in stored):  # what they referred to was removed
        own = listings
    pictures = _pictures(own)
    if not pictures and not any(listing.gives_id for listing in own):
        return None
    recorded = _of_files(listings, pictures)
    description = _describe(listings, recorded)
    if edits:
        edits.apply(description)
    if not (pictures or description.captions or description.keywords or description.fields):
        return None
    unchanged = [name for name, values in recorded.fields.items() if description.fields.get(name) is values]
    return Composed(listings, pictures, description, frozenset(unchanged))


def current(stored: list[Listing]) -> list[Listing]:
    """Return the listings that count, in order of precedence for the id and the words."""
    live = [listing for listing in stored if listing.is_live]
    if len(live) < 2:
        return live
    renewed = {listing.source for listing in live if listing.state == State.LISTED and not listing.partial}
    live = [listing for listing in live if listing.state == State.LISTED or listing.source not in renewed]
    return sorted(live, key=lambda one: (one.refers, not one.id, one.source, one.partial, one.position, one.key))


def _layers(listings: list[Listing]) -> list[list[Listing]]:
    """Group listings by the table or folder that they are from, the newest last."""
    layers: dict[tuple[int, bool, bool], list[Listing]] = {}
    for listing in listings:
        layers.setdefault((listing.source, bool(listing.id), listing.partial), []).append(listing)
    return sorted(layers.values(), key=lambda layer: max(listing.revision for listing in layer))


def _pictures(listings: list[Listing]) -> list[Listing]:
    """The newest table that gives the item pictures gives them all. Failing that, it has its file."""
    readable = [listing for listing in listings if listing.readable and listing.asset]
    if len(readable) < 2:
        return readable
    newest = _layers([listing for listing in readable if listing.id] or readable)[-1]
    by_picture: dict[bytes | None, Listing] = {}
    for listing in newest:
        by_picture.setdefault(listing.picture, listing)
    return list(by_picture.values())


def _of_files(listings: list[Listing], pictures: list[Listing]) -> Description:
    """A sidecar corrects the file, and the file the date in its name."""
    embedded = [listing.asset.embedded for listing in pictures if listing.asset]
    sidecars = [listing.sidecar_words for listing in listings]
    dates = [date_in_name(posixpath.splitext(posixpath.basename(one.name))[0]) for one in listings if not one.id]
    date = next(filter(None, dates), None)
    if not (date or any(map(says_anything, embedded + sidecars))):
        return Description()
    metadata = Metadata(fields={"date": [date]} if date else {})
    for stored in (embedded, sidecars):
        metadata = metadata.corrected_by(Metadata.joined(map(Metadata.loads, filter(says_anything, stored))))
    return metadata.description()


def _describe(listings: list[Listing], recorded: Description) -> Description:
    """Tables' words add to the files'. A field takes its values from one place: the newest table, else the files."""
    if len(listings) == 1 and recorded == _NOTHING:
        description = Description.loads(listings[0].words)
    else:
        description = _join(listings, recorded)
    if description.group and "group" not in description.fields and _is_a_namesake(listings, recorded):
        description.group = ""
    if len(description.fields.get("date", ())) > 1:  # an item has one date
        description.set_field("date", {description.fields["date"][0]: description.spelled("date")[0]})
    if len(description.labels) > 1:
        spellings = {fold(label): label for label in reversed(description.labels)}
        description.labels = [label for label in description.labels if spellings[fold(label)] == label]
    return description


def _is_a_namesake(listings: list[Listing], recorded: Description) -> bool:
    """A film, or a file from another day, merely has the name of a stack's photo. Cameras' counters repeat."""
    if any(listing.id for listing in listings):
        return False
    if float(recorded.fields.get("duration", [0])[0]) > _LONGEST_LIVE_PHOTO:
        return True
    own = Metadata.loads(listings[0].asset.embedded if listings[0].asset else "").fields.get("date")
    leads = Metadata.loads(listings[0].sidecar_words).stack_date
    return bool(own and leads and days_between(str(own[0]), leads) > 1)


def _join(listings: list[Listing], recorded: Description) -> Description:
    rows = {listing.key: Description.loads(listing.words) for listing in listings}
    for delta in (listing for listing in listings if listing.partial):
        for listing in listings:
            if listing.source == delta.source and not listing.partial:
                _drop_replaced(rows[listing.key], rows[delta.key])
    parts = [*(rows[listing.key] for listing in listings), recorded]
    whole = Description(
        distinct([caption for part in parts for caption in part.captions]),
        distinct([keyword for part in parts for keyword in part.keywords]),
        distinct([label for part in parts for label in part.labels]),
    )
    tables = [Description.joined(rows[listing.key] for listing in layer) for layer in _layers(listings)]
    for part in [recorded, *tables]:
        whole.override_fields(part)
    return whole


def _drop_replaced(row: Description, delta: Description) -> None:
    """A delta replaces each part of its source's row that it has."""
    if delta.captions:
        row.captions = []
    if delta.keywords:
        row.keywords = []
    if delta.labels:
        row.labels = []
    row.fields = {name: values for name, values in row.fields.items() if name not in delta.fields}
    row.spellings = {name: own for name, own in row.spellings.items() if name in row.fields}
