"""Looks labels up by any of their spellings."""

import json
from collections.abc import Sequence

import numpy as np

from crosslens.records import Integers
from crosslens.store.backend import Backend
from crosslens.store.edits import Edits, with_changes
from crosslens.store.fields import LABEL_KEYS
from crosslens.store.index_keys import index_key


class Labels:
    """A label is named here by its `spelling_key`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def spellings(self, keys: Sequence[str]) -> dict[str, str]:
        """Return those of the keys that are labels, each with the way that one of its items spells it."""
        sql = "SELECT spelling FROM text_values WHERE name = ? AND value = ? ORDER BY item LIMIT 1"
        found = {key: self._backend.value(sql, LABEL_KEYS, index_key(key)) for key in keys}
        return {key: spelling for key, spelling in found.items() if spelling}

    def items(self, key: str) -> Integers:
        """Return the present items that have a label, in ascending order."""
        sql = "SELECT item AS n FROM text_values WHERE name = ? AND value = ?"
        return np.sort(self._backend.integers(sql, LABEL_KEYS, index_key(key)))

    def is_owners(self, key: str) -> bool:
        """Say whether the owner gave a label to any item, and not only a table or a folder did."""
        sql = "SELECT spelling, parts FROM text_values JOIN edits USING (item) WHERE name = ? AND value = ?"
        for spelling, parts in self._backend.rows(sql, LABEL_KEYS, index_key(key)):
            edits = Edits(**json.loads(parts))
            if with_changes(edits.labels, edits.updated_labels).get(spelling):
                return True
        return False
