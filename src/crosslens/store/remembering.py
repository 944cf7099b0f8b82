"""Spares a search the small queries that the last one asked, each of which may be a round trip to another machine."""

import copy
from collections.abc import Callable
from typing import Any

from crosslens.records import Integers
from crosslens.store.backend import Backend

_LARGEST = 256  # rows
_MOST = 4096  # answers


class Remembering:
    """Stands in for a back end, for reading tables that change only with the revision, until that changes."""

    value, column = Backend.value, Backend.column

    def __init__(self, backend: Backend) -> None:
        self._backend, self.joined = backend, backend.joined
        self._answers: dict[tuple[Any, ...], Any] = {}

    def rows(self, sql: str, *parameters: Any) -> list[Any]:
        """Return a query's rows."""
        return self._answer(self._backend.rows, sql, parameters)

    def integers(self, sql: str, *parameters: Any) -> Integers:
        """Return a query's column `n`."""
        return self._answer(self._backend.integers, sql, parameters)

    def _answer[Answer: list[Any] | Integers](
        self, ask: Callable[..., Answer], sql: str, parameters: tuple[Any, ...]
    ) -> Answer:
        if "IN ?" in sql or "GROUP BY" in sql:  # the question or a single row may be long
            return ask(sql, *parameters)
        if (answer := self._answers.get((sql, *parameters))) is None:
            answer = ask(sql, *parameters)
            if len(answer) > _LARGEST:
                return answer
            if len(self._answers) >= _MOST:
                self._answers.clear()
            self._answers[(sql, *parameters)] = answer
        return copy.copy(answer)
