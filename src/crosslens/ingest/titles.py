"""Compares rows by their titles. A title is the first caption; the others may be boilerplate that every row has."""

from crosslens.description import Description
from crosslens.store.listing import Listing
from crosslens.terms import fold, terms


def titles_of(listings: list[Listing]) -> set[str]:
    """Return the listings' titles, folded."""
    return {fold(title) for listing in listings for title in Description.loads(listing.words).captions[:1]}


def are_alike(titles: set[str], others: set[str]) -> bool:
    """Say whether most words are the same."""
    words, other_words = _words(titles), _words(others)
    return 2 * len(words & other_words) > max(len(words), len(other_words))


def one_extends_other(titles: set[str], others: set[str]) -> bool:
    """Say whether one side only adds words to the other, as "SALE" does."""
    shorter, longer = sorted((_words(titles), _words(others)), key=len)
    return bool(shorter) and shorter <= longer


def _words(titles: set[str]) -> set[str]:
    return set(terms(" ".join(titles)))
