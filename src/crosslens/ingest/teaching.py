"""Stores the owner's labels and marks. Each call changes all of its items or none."""

from collections.abc import Sequence

from crosslens.errors import QueryError
from crosslens.ingest.item_parts import tidy_texts
from crosslens.store import Store
from crosslens.store.edits import LabelChanges, with_changes
from crosslens.terms import spelling_key

MAX_MARKED_QUERY = 2000


def label(
    store: Store, ids: Sequence[str], add: Sequence[str], remove: Sequence[str], counter_examples: Sequence[str]
) -> None:
    """Add and remove labels. The `counter_examples` are those of the labels that are added, or are so no longer."""
    changes = with_changes(dict.fromkeys(tidy_texts(remove), False), dict.fromkeys(tidy_texts(add), True))
    if counter_examples and not changes:
        raise QueryError("Name the label that these are counter-examples of.")
    with store.transaction():
        keys, counter_keys = _apart(store, ids, counter_examples, "an example and a counter-example")
        _change_labels(store, keys, changes)
        _change_labels(store, counter_keys, {name: False for name, wanted in changes.items() if wanted})
        for name, wanted in changes.items():
            # The newer word counts, so a label ends a counter-example, and its removal a right mark.
            contradicted = {mark.item for mark in store.marks.of_query(name) if mark.right != wanted}
            store.marks.remove(name, list(contradicted.intersection(keys)))
            if wanted:
                store.marks.add(name, counter_keys, right=False)
            else:
                store.marks.remove(name, [*keys, *counter_keys])
        store.publish([*keys, *counter_keys], "labels")


def _change_labels(store: Store, keys: list[int], changes: LabelChanges) -> None:
    """A label is removed in any spelling that finds it, such as its plural."""
    removed = {spelling_key(name) for name, wanted in changes.items() if not wanted}
    for key, item in store.items.read(keys).items():
        respelled = {name: False for name in item.labels if spelling_key(name) in removed}
        edits = store.edits.of_item(key)
        edits.label(with_changes(respelled, changes))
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


def unmark(store: Store, query: str, ids: Sequence[str]) -> int:
    """Undo the marks of some items for a query or, with no ids, all of its marks. Return how many there were."""
    query = _checked(query)
    with store.transaction():
        marked = {mark.item for mark in store.marks.of_query(query)}
        keys = {store.items.find(public_id): public_id for public_id in ids}
        if unmarked := [public_id for key, public_id in keys.items() if key not in marked]:
            raise QueryError(f"{unmarked[0]!r} has no mark for {query!r}. `crosslens mark` lists the marks.")
        if not marked:
            raise QueryError(f"There is no mark for {query!r}. `crosslens mark` lists the marks.")
        store.marks.remove(query, list(keys or marked))
    return len(keys or marked)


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
