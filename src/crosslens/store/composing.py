"""Works out what an item is from its listings and edits. Nothing here touches the database."""

import os
from typing import NamedTuple

from crosslens.description import Description, distinct
from crosslens.store.edits import Edits
from crosslens.store.listing import Listing, State
from crosslens.terms import fold


class Composed(NamedTuple):
    """An item as its sources and its owner describe it. The first of `listings` names it."""

    listings: list[Listing]
    pictures: list[Listing]
    description: Description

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
    description = _describe(listings, pictures)
    if edits:
        edits.apply(description)
    if not (pictures or description.captions or description.keywords or description.fields):
        return None
    return Composed(listings, pictures, description)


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


def _describe(listings: list[Listing], pictures: list[Listing]) -> Description:
    """Words add up. A field takes its values from one place: the newest table, else a sidecar, else the file."""
    embedded = [listing.asset.embedded for listing in pictures if listing.asset and listing.asset.embedded != "{}"]
    if len(listings) == 1 and not embedded and not listings[0].sidecar_words:
        description = Description.loads(listings[0].words)
    else:
        description = _join(listings, [Description.loads(words) for words in embedded])
    if len(description.fields.get("date", ())) > 1:  # an item has one date
        description.set_field("date", {description.fields["date"][0]: description.spelled("date")[0]})
    if len(description.labels) > 1:
        spellings = {fold(label): label for label in reversed(description.labels)}
        description.labels = [label for label in description.labels if spellings[fold(label)] == label]
    return description


def _join(listings: list[Listing], embedded: list[Description]) -> Description:
    rows = {listing.key: Description.loads(listing.words) for listing in listings}
    sidecars = {listing.key: Description.loads(listing.sidecar_words) for listing in listings}
    for delta in (listing for listing in listings if listing.partial):
        for listing in listings:
            if listing.source == delta.source and not listing.partial:
                _drop_replaced(rows[listing.key], rows[delta.key])
    parts = [part for listing in listings for part in (rows[listing.key], sidecars[listing.key])] + embedded
    whole = Description(
        distinct([caption for part in parts for caption in part.captions]),
        distinct([keyword for part in parts for keyword in part.keywords]),
        distinct([label for part in parts for label in part.labels]),
    )
    tables = [Description.joined(rows[listing.key] for listing in layer) for layer in _layers(listings)]
    for part in [*reversed(embedded), *reversed(sidecars.values()), *tables]:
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
