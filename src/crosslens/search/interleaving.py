"""Team-draft interleaving (Radlinski, Kurup and Joachims 2008): two models take turns to fill one ranking."""

import random
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from crosslens.records import Floats, Integers
from crosslens.search.explanations import Explanation
from crosslens.search.ranker import QueryRanker, Ranking


class Draft(NamedTuple):
    """Keys in order, each with its team: 1 or 2 for the ranking that picked it, or 0 for neither."""

    keys: list[int]
    teams: list[int]


def team_draft(first: Integers, second: Integers, groups: Integers | None, seed: int) -> Draft:
    """In each round a coin says who picks first. Each then takes its best key whose group is not placed yet.

    A key that both would pick next says nothing about them, and so has no team.
    """
    coin, queues = random.Random(seed), {1: deque(first.tolist()), 2: deque(second.tolist())}
    teams: dict[int, int] = {}
    placed: set[int] = set()

    def group_of(key: int) -> int:
        return key if groups is None else int(groups[key])

    def next_of(team: int) -> int | None:
        queue = queues[team]
        while queue and group_of(queue[0]) in placed:
            teams.setdefault(queue.popleft(), 0)  # another variant, which no page shows
        return group_of(queue[0]) if queue else None

    def pick(team: int, credited: int) -> None:
        if (group := next_of(team)) is not None:
            teams[queues[team].popleft()] = credited
            placed.add(group)

    while len(teams) < len(first):
        starter, other = coin.choice([(1, 2), (2, 1)])
        if not any(queues.values()):
            break
        if next_of(1) == next_of(2):
            pick(starter, 0)
        else:
            pick(starter, starter)
            pick(other, other)
    return Draft(list(teams)[: len(first)], list(teams.values())[: len(first)])


@dataclass
class InterleavingRanker:
    """Stands in for `own`. Scores are `own`'s for each rank, since those of two models do not compare."""

    own: QueryRanker
    rival: QueryRanker
    groups: Integers | None
    seed: int
    teams: dict[int, int] = field(default_factory=dict)

    def first(self, count: int) -> Ranking:
        """Return the first results."""
        own = self.own.first(count)
        draft = team_draft(own.keys, self.rival.first(count).keys, self.groups, self.seed)
        self.teams = dict(zip(*draft, strict=True))
        return Ranking(np.array(draft.keys, np.int64), own.scores)

    def scores(self, keys: Integers) -> Floats:
        """As `own`'s."""
        return self.own.scores(keys)

    def explain(self, keys: Integers) -> list[Explanation]:
        """As `own`'s."""
        return self.own.explain(keys)
