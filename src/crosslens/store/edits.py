"""What the owner has set by hand. It overrides the sources part by part, and outlasts indexing."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from crosslens.description import Description, Value, distinct
from crosslens.store.backend import Backend
from crosslens.terms import fold

LabelChanges = dict[str, bool]
"""Labels, each with whether it is added or removed."""


@dataclass
class Edits:
    """One item's edits. Labels and fields are edited singly, so that a source can still add more."""

    captions: list[str] | None = None
    keywords: list[str] | None = None
    labels: LabelChanges = field(default_factory=dict)
    """Set by labelling, which is the owner's work and no edit to revert."""
    updated_labels: LabelChanges = field(default_factory=dict)
    """Set by replacing the item's labels."""
    fields: dict[str, list[Value]] = field(default_factory=dict)
    """An empty list removes the field."""
    spellings: dict[str, list[str]] = field(default_factory=dict)

    def apply(self, description: Description) -> None:
        """Change what the sources say."""
        if self.captions is not None:
            description.captions = distinct(self.captions)
        if self.keywords is not None:
            description.keywords = distinct(self.keywords)
        changes = with_changes(self.labels, self.updated_labels)
        kept = without(dict.fromkeys(description.labels, True), changes)
        description.labels = [label for label, wanted in (kept | changes).items() if wanted]
        description.override_fields(Description(fields=self.fields, spellings=self.spellings))
        description.fields = {name: values for name, values in description.fields.items() if values}

    def label(self, changes: LabelChanges) -> None:
        """Add and remove labels."""
        self.labels = with_changes(self.labels, changes)
        self.updated_labels = without(self.updated_labels, changes)

    def forget_labels(self, names: Sequence[str]) -> None:
        """Undo whatever was done to some labels."""
        forgotten = dict.fromkeys(names, True)
        self.labels, self.updated_labels = without(self.labels, forgotten), without(self.updated_labels, forgotten)

    def set_fields(self, changed: Description) -> None:
        """Set or remove fields."""
        own = Description(fields=self.fields, spellings=self.spellings)
        own.override_fields(changed)
        self.fields, self.spellings = own.fields, own.spellings

    def parts(self) -> list[str]:
        """Name what is edited: captions, keywords, labels, or a field."""
        lists = {
            "captions": self.captions is not None,
            "keywords": self.keywords is not None,
            "labels": bool(self.labels or self.updated_labels),
        }
        return [name for name, is_edited in lists.items() if is_edited] + list(self.fields)

    def drop(self, parts: Sequence[str]) -> None:
        """Hand some parts back to the sources."""
        if "captions" in parts:
            self.captions = None
        if "keywords" in parts:
            self.keywords = None
        if "labels" in parts:
            self.labels, self.updated_labels = {}, {}
        for name in parts:
            self.fields.pop(name, None)
            self.spellings.pop(name, None)

    def take_over(self, other: Edits) -> None:
        """Add another item's edits, where this one has none of its own."""
        if self.captions is None:
            self.captions = other.captions
        if self.keywords is None:
            self.keywords = other.keywords
        self.labels = with_changes(other.labels, self.labels)
        self.updated_labels = with_changes(other.updated_labels, self.updated_labels)
        own = Description(fields=self.fields, spellings=self.spellings)
        self.fields, self.spellings = dict(other.fields), dict(other.spellings)
        self.set_fields(own)


def without(labels: LabelChanges, others: LabelChanges) -> LabelChanges:
    """Drop the labels that are among others, in any spelling."""
    folded = {fold(label) for label in others}
    return {label: wanted for label, wanted in labels.items() if fold(label) not in folded}


def with_changes(labels: LabelChanges, newer: LabelChanges) -> LabelChanges:
    """Let newer changes replace those to the same labels. Of several spellings among those, the first counts."""
    spellings = {fold(label): label for label in reversed(newer)}
    return without(labels, newer) | {
        label: wanted for label, wanted in newer.items() if spellings[fold(label)] == label
    }


class EditLog:
    """Reads and writes edits and deletions."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def of_items(self, items: list[int]) -> dict[int, Edits]:
        """Return the edits of those items that have any."""
        rows = self._backend.rows("SELECT item, parts FROM edits WHERE item IN ?", items)
        return {item: Edits(**json.loads(parts)) for item, parts in rows}

    def of_item(self, item: int) -> Edits:
        """Return an item's edits."""
        return self.of_items([item]).get(item) or Edits()

    def save(self, item: int, edits: Edits) -> None:
        """Store an item's edits."""
        if edits.parts():
            parts = json.dumps({name: part for name, part in asdict(edits).items() if part not in (None, {})})
            self._backend.execute(
                "INSERT INTO edits VALUES (?, ?) ON CONFLICT (item) DO UPDATE SET parts = excluded.parts", item, parts
            )
        else:
            self._backend.execute("DELETE FROM edits WHERE item = ?", item)

    def set_deleted(self, item: int, revision: int) -> None:
        """Take an item out as of a revision or, with 0, put it back."""
        self._backend.execute("UPDATE items SET deleted = ? WHERE key = ?", revision, item)

    def deleted_at(self, item: int) -> int:
        """Return the revision at which the owner took an item out, or 0."""
        return int(self._backend.value("SELECT deleted FROM items WHERE key = ?", item) or 0)

    def with_work(self, items: list[int]) -> set[int]:
        """Return those of the items that have labels, marks, edits or clicks, which no source could bring back."""
        edited = self._backend.column("SELECT item FROM edits WHERE item IN ?", items)
        return {
            *edited,
            *self._backend.column("SELECT DISTINCT item FROM marks WHERE item IN ?", items),
            *self._backend.column("SELECT DISTINCT item FROM clicks WHERE clicks > 0 AND item IN ?", items),
        }

    def with_keywords(self) -> list[int]:
        """Return the items whose keywords the owner has set."""
        rows = self._backend.stream("SELECT item, parts FROM edits")
        return [item for item, parts in rows if json.loads(parts).get("keywords") is not None]
