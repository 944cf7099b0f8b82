"""Stores the owner's labels and marks. Each call changes all of its items or none."""

from collections.abc import Sequence

from crosslens.errors import QueryError
from crosslens.ingest.item_parts import tidy_texts
from crosslens.store import Store
from crosslens.store.composing import compose
from crosslens.store.edits import LabelChanges, with_changes
from crosslens.terms import fold, spelling_key

MAX_MARKED_QUERY = 2000


def label(
    store: Store, ids: Sequence[str], add: Sequence[str], remove: Sequence[str], counter_examples: Sequence[str]
) -> int:
    """Add and remove labels, and return how many items that changed.

    The `counter_examples` become those of the labels that are added, and cease to be those of any that are removed.
    """
    added, removed = _names(add), _names(remove)
    changes = with_changes(dict.fromkeys(removed, False), dict.fromkeys(added, True))
    if counter_examples and not changes:
        raise QueryError("The counter-examples are items. Name the label that they do not fit under `add`.")
    with store.transaction():
        keys, counter_keys = _apart(store, ids, counter_examples, "an example and a counter-example")
        before = _states(store, [*keys, *counter_keys], changes)
        had = {name: set(store.labels.items(spelling_key(name)).tolist()) for name in removed}
        _change_labels(store, keys, changes)
        _change_labels(store, counter_keys, {name: False for name, wanted in changes.items() if wanted})
        for name, wanted in changes.items():
            marks = {mark.item: mark.right for mark in store.marks.of_query(name)}
            if wanted:
                end_counter_examples(store, name, keys)
                store.marks.add(name, counter_keys, right=False, for_label=True)
            else:
                taken_back = [key for key in counter_keys if marks.get(key) is False]
                store.marks.remove(name, [*(key for key in keys if marks.get(key) and key in had[name]), *taken_back])
                _hand_back(store, taken_back, name)
        store.publish([*keys, *counter_keys], "labels")
        after = _states(store, list(before), changes)
    return sum(before[key] != after.get(key) for key in before)


def end_counter_examples(store: Store, name: str, keys: list[int]) -> None:
    """The newer word counts, so items that are given a label are no longer wrong for it."""
    wrong = {mark.item for mark in store.marks.of_query(name) if not mark.right}
    store.marks.remove(name, list(wrong.intersection(keys)))


def _names(names: Sequence[str]) -> list[str]:
    if not all(name.strip() for name in ([names] if isinstance(names, str) else names or ())):
        raise QueryError("A label is empty. Give it a name.")
    return tidy_texts(names)


def _states(store: Store, keys: list[int], changes: LabelChanges) -> dict[int, object]:
    """Return each item's labels, and its marks for those that change."""
    marks = [{mark.item: mark.right for mark in store.marks.of_query(name)} for name in changes]
    return {key: (set(item.labels), [own.get(key) for own in marks]) for key, item in store.items.read(keys).items()}


def _change_labels(store: Store, keys: list[int], changes: LabelChanges) -> None:
    removed = [name for name, wanted in changes.items() if not wanted]
    listings, items = (store.listings.of_items(keys), store.items.read(keys)) if removed else ({}, {})
    for key in keys:
        edits = store.edits.of_item(key)
        for name in removed:
            spellings = _spellings(name, items[key].labels)
            edits.forget_labels(spellings)
            # Only what a source gives now is blocked. Any other removal would hide that label in a later table.
            from_sources = composed.description.labels if (composed := compose(listings[key], None)) else []
            edits.label({own: False for own in from_sources if fold(own) in map(fold, spellings)})
        edits.label({name: True for name, wanted in changes.items() if wanted})
        store.edits.save(key, edits)


def _spellings(name: str, labels: list[str]) -> list[str]:
    """Return the name and, if an item lacks it in that very spelling, those of its labels that the name finds."""
    if fold(name) in map(fold, labels):
        return [name]
    return [name, *(label for label in labels if spelling_key(label) == spelling_key(name))]


def _hand_back(store: Store, keys: list[int], name: str) -> None:
    """Let the items' sources say again whether they have a label."""
    for key in keys:
        edits = store.edits.of_item(key)
        edits.forget_labels([name])
        store.edits.save(key, edits)


def mark(store: Store, query: str, right: Sequence[str], wrong: Sequence[str]) -> None:
    """Mark items as right and as wrong hits for a query."""
    if not (right or wrong):
        raise QueryError("Name at least one item that is right or wrong.")
    query = _checked(query)
    with store.transaction():
        right_keys, wrong_keys = _apart(store, right, wrong, "right and wrong")
        store.marks.add(query, wrong_keys, right=False)
        store.marks.add(query, right_keys, right=True)


def unmark(store: Store, query: str, ids: Sequence[str] | None) -> int:
    """Undo the marks of some items for a query or, given None, all of its marks. Return how many there were."""
    query = _checked(query)
    with store.transaction():
        marked = {mark.item for mark in store.marks.of_query(query)}
        keys = dict.fromkeys(marked, "") if ids is None else {store.items.find(one): one for one in ids}
        if unmarked := [public_id for key, public_id in keys.items() if key not in marked]:
            raise QueryError(f"{unmarked[0]!r} has no mark for {query!r}. `crosslens mark` lists the marks.")
        if not marked:
            raise QueryError(f"There is no mark for {query!r}. `crosslens mark` lists the marks.")
        store.marks.remove(query, list(keys))
    return len(keys)


def _checked(query: str) -> str:
    if not (tidied := tidy_texts(query)):
        raise QueryError("A mark is for a query's words. Give some.")
    if len(tidied[0]) > MAX_MARKED_QUERY:
        raise QueryError(f"A marked query may have up to {MAX_MARKED_QUERY:,} characters. Shorten it.")
    return tidied[0]


def _apart(store: Store, first: Sequence[str], second: Sequence[str], both: str) -> tuple[list[int], list[int]]:
    """Return the keys of two lists of items, which must have none in common."""
    first_keys = {store.items.find(public_id): public_id for public_id in first}
    second_keys = [store.items.find(public_id) for public_id in second]
    if shared := [first_keys[key] for key in second_keys if key in first_keys]:
        raise QueryError(f"{shared[0]!r} cannot be both {both}. Name it once.")
    return list(first_keys), second_keys
