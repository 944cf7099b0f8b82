"""Counts what one run did, item by item."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from crosslens.records import PassedOver, Skipped
from crosslens.store import Store
from crosslens.store.listing import Listing

Outcome = Literal["updated", "renamed"]


@dataclass(frozen=True)
class IndexReport:
    """What one run did. `encoded` counts the images and videos that went through the encoder."""

    source: str
    added: int
    updated: int
    renamed: int
    removed: int
    unchanged: int
    encoded: int
    skipped: list[Skipped]
    name: str
    """The source's name in the collection."""
    replaces: str | None = None
    """Where the source was before, if this is its next version under another path."""
    passed_over: list[PassedOver] = field(default_factory=list)
    """The files that are no pictures, videos or sidecars, counted by suffix and reason."""

    @classmethod
    def from_json(cls, report: dict[str, Any]) -> IndexReport:
        """Read what `index --json` prints."""
        skipped = [Skipped(**one) for one in report["skipped"]]
        passed_over = [PassedOver(**one) for one in report["passed_over"]]
        return replace(cls(**report), skipped=skipped, passed_over=passed_over)


class Tally:
    """Gathers the items that a transaction changes, publishes them, and remembers what they were before the run."""

    def __init__(self, store: Store) -> None:
        self._store, self._last_key = store, store.items.last_key()
        self._touched: set[int] = set()
        self._new: dict[int, list[Listing]] = {}
        self._was_present: dict[int, bool] = {}
        self._outcomes: dict[int, Outcome] = {}
        self.encoded = 0
        self.doubtful_ids: set[str] = set()

    def watch(self, items: Iterable[int]) -> None:
        """Note whether items are present, before anything happens to them."""
        new = [key for key in items if key <= self._last_key and key not in self._was_present]
        present = self._store.items.ids_of(new)
        self._was_present.update((key, key in present) for key in new)

    def touch(self, items: Iterable[int], outcome: Outcome | None = None) -> None:
        """Have items published at the end of the transaction."""
        for key in items:
            self._touched.add(key)
            self._new.pop(key, None)
            if outcome and key <= self._last_key and self._outcomes.get(key) != "renamed":
                self._outcomes[key] = outcome

    def add(self, listings: list[Listing]) -> None:
        """Do as `touch` does, for new items that have one listing each. They need not be read back."""
        self._new.update((listing.item, [listing]) for listing in listings)

    def merge(self, key: int, other: int) -> None:
        """Make two items one. The second does not count as removed."""
        self._store.merge(key, other)
        self._touched.discard(other)
        self._new.pop(other, None)
        self._was_present[other] = False
        self._outcomes.pop(other, None)
        self.touch([key])

    def publish(self) -> None:
        """Publish the touched items."""
        self.watch(self._touched)
        self._store.publish(self._touched, new=self._new)
        self._touched, self._new = set(), {}

    def counts(self, total: int) -> dict[str, int]:
        """Return the counts of an `IndexReport`, given the number of items that the run was about."""
        counts = {"added": self._store.items.count_after(self._last_key), "updated": 0, "renamed": 0, "removed": 0}
        present = self._store.items.ids_of(list(self._was_present))
        for key, was_present in self._was_present.items():
            outcome = self._outcomes.get(key)
            if key not in present:
                counts["removed"] += was_present
            elif outcome == "renamed" or (outcome and was_present):
                counts[outcome] += 1
            elif not was_present:
                counts["added"] += 1
        unchanged = max(total - counts["added"] - counts["updated"] - counts["renamed"], 0)
        return counts | {"unchanged": unchanged, "encoded": self.encoded}
