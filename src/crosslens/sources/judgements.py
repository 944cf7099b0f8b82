"""Files that grade items for queries."""

import re
import urllib.parse
from collections import defaultdict
from pathlib import Path

from crosslens.errors import SourceError
from crosslens.sources.queries import cells_of, read_lines

Judgements = dict[str, dict[str, int]]
"""Query id → item id → grade."""
_CLICKTURE_GRADES = {"excellent": 3, "good": 2, "bad": 0}
_MAX_GRADE, _GRADE = 100, re.compile(r"(-?\d{1,3})(\.0+)?")


def read_judgements(path: Path) -> Judgements:
    """Read TREC qrels, or Clickture's lines of query, id and Excellent, Good or Bad, where a query is its own id."""
    judged: Judgements = defaultdict(dict)
    for number, line in read_lines(path):
        cells = line.split("\t")
        fields = next((found for mark in "\t ,;" if len(found := cells_of(line, mark)) == 4), line.split())
        if len(cells) == 3 and cells[2].lower() in _CLICKTURE_GRADES:
            judged[cells[0]][cells[1]] = _CLICKTURE_GRADES[cells[2].lower()]
        elif len(fields) == 4 and (grade := _GRADE.fullmatch(fields[3])) and int(grade[1]) <= _MAX_GRADE:
            judged[urllib.parse.unquote(fields[0])][urllib.parse.unquote(fields[2])] = max(int(grade[1]), 0)
        else:
            raise SourceError(
                f"{path}, line {number} is not `QUERY 0 ID GRADE` with a grade up to {_MAX_GRADE}. Correct it."
            )
    if not judged:
        raise SourceError(f"{path} is empty. Give a TREC qrels file.")
    return dict(judged)
