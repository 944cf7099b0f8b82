"""`in stock`, in a collection that says what is."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import Constraint, QueryContext

_IN_STOCK = re.compile(r"(?<!not )\bin[- ]stock\b", re.I)
_FIELDS = ("availability", "in_stock", "stock", "quantity", "qty", "inventory")
_YES = "in stock|in_stock|instock|yes"


def find_stock(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the constraint that items be in stock."""
    if not (match := _IN_STOCK.search(text)):
        return
    for name in filter(context.has_field, _FIELDS):
        is_a_count = context.snapshot.store.fields.type_of(name) == "number"
        values = [value for value in _YES.split("|") if not is_a_count and context.passing(f"{name}={value}").any()]
        if is_a_count or values:
            yield Constraint(match.start(), match.end(), [f"{name}>0" if is_a_count else f"{name}={'|'.join(values)}"])
            return
