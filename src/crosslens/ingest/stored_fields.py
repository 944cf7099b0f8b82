"""Lets a delta or an edit, which has too few values to show them, be read by its column's type and conventions."""

from dataclasses import dataclass

from crosslens.description import FieldType, Value
from crosslens.store import Store


@dataclass(frozen=True)
class StoredFields:
    """The collection's fields, as `FieldReader` asks about them."""

    store: Store

    def type_of(self, name: str) -> FieldType | None:
        """Return a field's type, if it has values."""
        return self.store.fields.type_of(name)

    def examples(self, name: str) -> list[tuple[Value, str]]:
        """Return some of a field's values, each with its spelling."""
        items = self.store.items.read(self.store.fields.some_items(name)).values()
        found = [(item.fields.get(name), item.display.get(name, "")) for item in items]
        return [(value, spelling) for value, spelling in found if isinstance(value, Value) and spelling != str(value)]
