"""User Behavior Insights 1.3 queries and events, as sent or as OpenSearch exports them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from crosslens.records import Asked, Shown, Unused
from crosslens.sources.cells import parts_of
from crosslens.sources.click_values import search_key, tidy_query, whole_number
from crosslens.sources.table import column_name
from crosslens.sources.values import identifier, plain

CART_BONUS, PURCHASE_BONUS = 2, 4
"""What a cart and a purchase count for, beyond the click that they imply."""
ACTIONS = {
    "impression": (0, 0),
    **dict.fromkeys(("click", "click_through", "product_click", "item_click", "tap", "select_item"), (1, 0)),
    **dict.fromkeys(("add_to_cart", "add_to_basket"), (1, CART_BONUS)),
    **dict.fromkeys(("purchase", "buy", "order"), (1, PURCHASE_BONUS)),
}
"""The clicks and the bonus of each action."""
STORED_KEY = "crosslens:"
"""Begins the query id of an exported search, which is the same search when it is imported."""
_STORED_ID = re.compile(rf"{STORED_KEY}(-?\d{{1,19}})")
_HIT_IDS = ("query_response_hit_ids", "query_response_object_ids", "query_response_objects_ids")
TELLING_NAMES = {"action_name", *_HIT_IDS}


def weight_of(action: str) -> tuple[int, int] | None:
    """Return an action's clicks and bonus, or None if it is not known."""
    return ACTIONS.get(re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", action.strip()).lower())


def action_of(clicks: int, bonus: int) -> str:
    """Undo `weight_of`."""
    return next(name for name, weight in ACTIONS.items() if weight == (min(clicks, 1), bonus))


def key_of(query_id: object) -> int:
    """Return the key of the search that has a query id."""
    text = identifier(query_id)
    stored = _STORED_ID.fullmatch(text)
    return int(stored[1]) if stored and abs(int(stored[1])) < 2**63 else search_key(text)


def unwrapped(cells: dict[str, Any]) -> dict[str, Any]:
    """Take a record out of OpenSearch's `_source`, which a CSV has in front of each heading."""
    if isinstance(inner := cells.get("_source"), dict):
        return {column_name(name): value for name, value in inner.items() if value is not None}
    return {name.removeprefix("_source."): value for name, value in cells.items()}


def ubi_records(record: dict[str, Any]) -> Iterator[Asked | Shown | Unused]:
    """Read one query or event. They are joined by `query_id`, in either order."""
    if not record.get("query_id"):
        yield Unused("records have no query_id")
        return
    key = key_of(record["query_id"])
    if record.get("user_query"):
        attributes = record.get("query_attributes")
        matches = (
            whole_number(attributes["matches"]) if isinstance(attributes, dict) and "matches" in attributes else None
        )
        yield Asked(key, tidy_query(record["user_query"]), time=_unix_time(record.get("timestamp")), matches=matches)
    for name in _HIT_IDS:
        listed = record.get(name)
        for rank, item in enumerate(listed if isinstance(listed, list) else parts_of(listed, ","), 1):
            if item != "":
                yield Shown(key, identifier(item), rank, 0)
    if "action_name" in record:
        yield _event(key, record)


def _event(key: int, record: dict[str, Any]) -> Shown | Unused:
    action = str(record["action_name"])
    if (weight := weight_of(action)) is None:
        return Unused(f"events have the unknown action {action[:40]!r}")
    item = _attribute(record, "object", "object_id")
    if item is None:
        return Unused("events name no item")
    position, count = _attribute(record, "position", "ordinal"), _attribute(record, "count")
    position = position.get("index") if isinstance(position, dict) else position
    clicks, bonus = weight
    rank = None if position is None else whole_number(position)
    return Shown(key, identifier(item), rank, clicks * whole_number(1 if count is None else count), bonus)


def _attribute(record: dict[str, Any], *path: str) -> Any:
    """Look in an event's attributes, which a table has as JSON, under dotted headings, or under their last names."""
    found: Any = record.get("event_attributes")
    if found is None:
        flat = (".".join(["event_attributes", *path]), *reversed(path))
        return next((record[name] for name in flat if name in record), None)
    try:
        found = json.loads(found) if isinstance(found, str) else found
        for name in path:
            found = (found or {}).get(name)
    except (AttributeError, ValueError) as error:
        raise ValueError("this is not a User Behavior Insights query or event") from error
    return found


def _unix_time(cell: Any) -> int:
    """Read ISO 8601, or seconds or milliseconds. Anything else gives 0, for the time of the import."""
    text = str(plain(cell))
    if text.isdecimal() and len(text) in (10, 13):
        return int(text[:10])
    with suppress(ValueError, OverflowError):
        return max(int(datetime.fromisoformat(text).timestamp()), 0)
    return 0
