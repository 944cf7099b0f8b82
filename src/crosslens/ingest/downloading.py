"""Brings the collection's copies of a source's image URLs up to date."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from typing import TYPE_CHECKING, NamedTuple

from crosslens.errors import ImageError
from crosslens.ingest.streaming import gathered, unordered
from crosslens.locators import download_name
from crosslens.progress import Progress
from crosslens.records import Skipped, content_hash
from crosslens.store import Store
from crosslens.store.downloads import Downloaded
from crosslens.store.staging import Staging

if TYPE_CHECKING:
    from crosslens.sources.web import Fetcher

log = logging.getLogger(__name__)

RECHECK_SECONDS = 2.0
"""How long a run asks about copies that are not due. A small shop's are all checked, and a large one's in turn."""
DUE_AFTER_DAYS = 30
_THREADS = 24
Wanted = tuple[str, Downloaded | None]


class _Outcome(NamedTuple):
    url: str
    copy: Downloaded | None
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class Downloading:
    """What one run may fetch. `Collection.index` describes the parts."""

    allow_private: bool = False
    recheck_all: bool = False

    def run(self, store: Store, staging: Staging, progress: Progress) -> list[Skipped]:
        """Download what is new, check for changes, and stamp the staged URLs. Return what failed."""
        if not (listed := staging.urls()):
            return []
        from crosslens.sources.web import Fetcher

        due, others = self._by_urgency(listed, store.downloads.names())
        problems, asked = [], 0
        with closing(Fetcher(allow_private=self.allow_private)) as fetcher:
            outcomes = unordered(partial(_download, fetcher, store), chain(due, _for_a_while(others)), _THREADS)
            with progress("Downloading images", len(due) or None) as advance, closing(outcomes):
                for done in gathered(([outcome] for outcome in outcomes), advance):
                    store.downloads.save({url: copy for url, copy, _ in done if copy})
                    problems += [Skipped(url, problem) for url, _, problem in done if problem]
                    asked += len(done)
        if asked < len(listed):
            log.info("Checked %s of %s images for changes. Later runs take the rest.", f"{asked:,}", f"{len(listed):,}")
        staging.stamp_downloads()
        return sorted(problems, key=lambda problem: problem.path)

    def _by_urgency(self, listed: list[Wanted], files: set[str]) -> tuple[list[Wanted], list[Wanted]]:
        """Return the URLs that must be asked about, and the others, with those checked longest ago first."""
        due: list[Wanted] = []
        others, due_before = [], time.time() - DUE_AFTER_DAYS * 86_400
        for url, copy in listed:
            if not copy or download_name(url) not in files:
                due.append((url, None))
            elif self.recheck_all or copy.checked < due_before:
                due.append((url, copy))
            else:
                others.append((url, copy))
        others.sort(key=lambda one: one[1].checked)
        return due, list(others)


def _for_a_while(wanted: Iterable[Wanted]) -> Iterator[Wanted]:
    deadline = time.monotonic() + RECHECK_SECONDS
    yield from takewhile(lambda _: time.monotonic() < deadline, wanted)


def _download(fetcher: Fetcher, store: Store, wanted: Wanted) -> _Outcome:
    from crosslens.media.decode import decode
    from crosslens.sources.web import FetchError

    url, old = wanted
    try:
        content, etag, modified = fetcher.fetch(url, old.etag, old.modified) if old else fetcher.fetch(url)
        if content is None and old:
            return _Outcome(url, old._replace(checked=time.time()))
        content = content or b""
        stamp = f"{len(content)} {content_hash(content).hex()}"
        if not old or stamp != old.stamp:
            decode(content, at_least=32)  # a page of apologies must not replace a picture
            store.downloads.write(url, content)
        return _Outcome(url, Downloaded(stamp, etag, modified, time.time()))
    except (FetchError, ImageError) as error:
        if old:  # it goes to the back of the queue, or failures would take up every run's time
            return _Outcome(url, old._replace(checked=time.time()), f"not checked ({error}), so its last copy is kept")
        return _Outcome(url, None, f"not downloaded ({error}); the next run tries again")
