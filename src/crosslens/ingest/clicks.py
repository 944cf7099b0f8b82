"""Stores click logs and events, counting nothing twice and dropping nothing that is new."""

import functools
import itertools
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from crosslens.ingest.streaming import batched
from crosslens.progress import Advance, ignore_steps
from crosslens.records import Asked, Unused
from crosslens.sources.clicks import Record, read_clicks
from crosslens.store import Store
from crosslens.store.clicks import UNKNOWN_POSITION, Impression

_COMMIT_ROWS = 50_000
_EXAMPLES, _REASONS = 5, 20


@dataclass
class ClickReport:
    """What a log held. `new_clicks` were not stored before. Rows whose id is not in the collection are left out."""

    rows: int = 0
    clicks: int = 0
    new_clicks: int = 0
    unknown_rows: int = 0
    unknown_examples: list[str] = field(default_factory=list)
    unused: dict[str, int] = field(default_factory=dict)
    """The number of other records that were left out, by the reason."""

    def __str__(self) -> str:
        text = f"Read {self.clicks:,} clicks in {self.rows:,} rows."
        if self.new_clicks < self.clicks:
            text += f" {self.clicks - self.new_clicks:,} of them were stored already."
        if self.unknown_rows:
            text += f" {self.unknown_rows:,} rows have unknown ids, such as {', '.join(self.unknown_examples)}."
        if self.unused:
            commonest = sorted(self.unused.items(), key=lambda pair: -pair[1])
            text += f" Not used: {'; '.join(f'{count:,} {reason}' for reason, count in commonest[:_REASONS])}."
        return text

    def note_unknown(self, item_id: str) -> None:
        """Count a row that names no item."""
        self.unknown_rows += 1
        if len(self.unknown_examples) < _EXAMPLES and item_id not in self.unknown_examples:
            self.unknown_examples.append(item_id)


def import_log(store: Store, path: Path, advance: Advance) -> ClickReport:
    """Store a log. Where searches have no ids, two logs are one only if one is the start of the other."""
    for salt in itertools.count():
        is_same_log, stored_end = _compare(store, read_clicks(path, salt))
        if is_same_log:
            return store_clicks(store, read_clicks(path, salt), advance, stored_end)
    raise AssertionError("unreachable")


def _compare(store: Store, records: Iterable[Record]) -> tuple[bool, int | None]:
    """Say whether a log is new, or an earlier one longer or shorter. If it is longer, also give where that ended."""
    searches = (record for record in records if isinstance(record, Asked))
    keys = (search.search for search in itertools.takewhile(lambda search: search.is_chained, searches))
    last_known = None
    for page in batched(keys, 256):
        known = store.clicks.known_searches(page)
        for key in page:
            if key not in known:
                return last_known is None or store.clicks.ends_a_log(last_known), last_known
            last_known = key
    return True, None


def store_clicks(
    store: Store, records: Iterable[Record], advance: Advance = ignore_steps, log_end: int | None = None
) -> ClickReport:
    """Stream records into the store. `log_end` is the last search of an earlier import of the same log."""
    # An item whose file is missing keeps collecting clicks, in case it returns.
    key_of = functools.lru_cache(maxsize=1_000_000)(store.items.last_with_id)
    report, now = ClickReport(), int(time.time())
    for batch in batched(records, _COMMIT_ROWS):
        queries: dict[int, Asked] = {}
        impressions: list[Impression] = []
        last_chained = None
        for record in batch:
            if isinstance(record, Asked):
                queries.setdefault(record.search, record)
                last_chained = record.search if record.is_chained else last_chained
            elif isinstance(record, Unused):
                report.unused[record.reason] = report.unused.get(record.reason, 0) + 1
            elif record.id and (key := key_of(record.id)):
                position = UNKNOWN_POSITION if record.position is None else record.position
                impressions.append((record.search, key, position, record.clicks, record.bonus))
                report.clicks += record.clicks
            else:
                report.note_unknown(record.id)
        with store.transaction():
            if last_chained is not None and not store.clicks.known_searches([last_chained]):
                store.clicks.move_log_end(log_end, last_chained)
                log_end = last_chained
            new = queries.keys() - store.clicks.known_searches(list(queries))
            store.past_queries.add(
                Counter(queries[search].query for search in new if queries[search].matches != 0), now
            )
            timed = [queries[search]._replace(time=queries[search].time or now) for search in new]
            report.new_clicks += store.clicks.add(timed, impressions)
        report.rows += len(impressions)
        advance(len(impressions))
    return report
