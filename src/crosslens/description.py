"""What is said about an item: its captions, keywords, labels, group and typed fields."""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

Value = str | int | float
"""A field's value. Dates are ISO 8601 text."""
FieldType = Literal["number", "date", "text"]
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([Tt][\d:]+)?")
_CODE_FIELD = re.compile(r"(^|_)(sku|code|barcode|ean|upc|gtin|isbn|mpn|ref|reference|article|no|number)$")
_encode_json = json.JSONEncoder(check_circular=False).encode


@functools.lru_cache(maxsize=1024)
def holds_codes(name: str) -> bool:
    """Say whether a field's name shows that its values are codes, however much they look like numbers."""
    return bool(_CODE_FIELD.search(name))


@dataclass(slots=True)
class Description:
    """What a table, a sidecar, a file's own metadata or the owner says about an item."""

    captions: list[str] = field(default_factory=list)
    keywords: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    fields: dict[str, list[Value]] = field(default_factory=dict)
    spellings: dict[str, list[str]] = field(default_factory=dict)
    """How a field's values were written, where that differs from the values: `35.00 CAD` for 35."""
    group: str = ""

    def spelled(self, name: str) -> list[str]:
        """Return a field's values as they were written."""
        return self.spellings.get(name) or [str(value) for value in self.fields[name]]

    def set_field(self, name: str, values: dict[Value, str]) -> None:
        """Replace a field, given each value with its spelling."""
        self.fields[name] = list(values)
        self.spellings.pop(name, None)
        for value, spelling in values.items():
            if str(value) != spelling:
                self.spellings[name] = list(values.values())
                break

    def override_fields(self, newer: Description) -> None:
        """Take over each field that a newer description has, and its group."""
        self.fields |= newer.fields
        self.spellings = {name: own for name, own in self.spellings.items() if name not in newer.fields}
        self.spellings |= newer.spellings
        self.group = newer.group or self.group

    def override(self, newer: Description) -> None:
        """Take over each part that a newer description has."""
        self.captions = newer.captions or self.captions
        self.keywords = newer.keywords or self.keywords
        self.labels = newer.labels or self.labels
        self.override_fields(newer)

    @classmethod
    def joined(cls, parts: Iterable[Description]) -> Description:
        """Join descriptions, in order and without repeats."""
        whole = cls()
        fields: dict[str, dict[Value, str]] = {}
        for part in parts:
            whole.captions += part.captions
            whole.keywords += part.keywords
            whole.labels += part.labels
            whole.group = whole.group or part.group
            for name, values in part.fields.items():
                fields.setdefault(name, {}).update(zip(values, part.spelled(name), strict=True))
        for name, spelled in fields.items():
            whole.set_field(name, spelled)
        whole.captions = distinct(whole.captions)
        whole.keywords = distinct(whole.keywords)
        whole.labels = distinct(whole.labels)
        return whole

    @classmethod
    def loads(cls, lines: str) -> Description:
        """Read and join any number of lines that `dumps` wrote."""
        if "\n" in lines:
            return cls.joined(map(cls.loads, lines.split("\n")))
        return cls(**json.loads(lines)) if len(lines) > len("{}") else cls()

    def dumps(self) -> str:
        """Return one line of JSON."""
        return _encode_json({name: part for name in self.__slots__ if (part := getattr(self, name))})


def distinct(values: list[Any]) -> list[Any]:
    """Drop repeats and empty texts, keeping the order."""
    return [value for value in dict.fromkeys(values) if value != ""] if values else values
