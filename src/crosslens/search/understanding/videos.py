"""`videos of dogs`, in a collection that has videos."""

import re
from collections.abc import Iterator

from crosslens.search.understanding.context import Constraint, QueryContext
from crosslens.search.understanding.cues import with_negation

# "Video game" and "paper clips" are things.
_VIDEOS = re.compile(
    r"\bvideos\b|\bvideo\b(?=[\s\0]*$| (?:of|with|from|in|at|on)\b)|^(?:clips?|movies?)(?= of\b)", re.I
)
_BOTH = re.compile(r"\b(?:photos?|pictures?|images?) (?:and|or|&) $", re.I)


def find_videos(text: str, context: QueryContext) -> Iterator[Constraint]:
    """Yield the constraint that items be videos, or that they be none."""
    match = _VIDEOS.search(text)
    if not match or not context.has_field("media") or not context.passing("media=video").any():
        return
    if both := _BOTH.search(text[: match.start()]):
        yield Constraint(both.start(), match.end())
    else:
        start, operator = with_negation(text, match.start(), "=")
        yield Constraint(start, match.end(), [f"media{operator}video"])
