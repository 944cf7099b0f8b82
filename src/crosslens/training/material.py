"""What a collection has to learn from, and which of it a training uses."""

from dataclasses import dataclass

from crosslens.errors import ModelError
from crosslens.evaluation.clicks import ClickLog
from crosslens.evaluation.dataset import Dataset
from crosslens.training import tasks
from crosslens.training.methods import method_spec

SOURCES = ("clicks", "labels", "captions")
"""The most telling first. Marks count as clicks."""


@dataclass(frozen=True)
class Material:
    """`log` is the clicks and marks, or why they cannot be learned from."""

    data: Dataset
    log: ClickLog | ModelError
    clicks: int
    marks: int

    def size(self, source: str) -> int:
        """Count a source's items or queries."""
        if source == "clicks":
            return len(self.log.queries) if isinstance(self.log, ClickLog) else 0
        return int((self.data.labelled if source == "labels" else self.data.captioned).sum())

    def describe(self, source: str) -> str | None:
        """Say how much of a source there is, or return None if there is none."""
        if source == "clicks":
            counts = [_counted(count, noun) for count, noun in ((self.clicks, "click"), (self.marks, "mark")) if count]
            return " and ".join(counts) or None
        count = len(self.data.label_names) if source == "labels" else len(self.data.owners)
        return f"{_counted(count, source[:-1])} on {_counted(self.size(source), 'item')}" if count else None

    def refusal(self, source: str) -> ModelError | None:
        """Return why a source is too little to learn from, if it is."""
        if source == "clicks":
            return self.log if isinstance(self.log, ModelError) else None
        try:
            tasks.usable_rows(self.data, source)
        except ModelError as error:
            return error
        return None

    def choose(self, method: str, requested: str | None, *, hashing: bool) -> tuple[list[str], dict[str, str]]:
        """Return the sources to learn from, the most telling first, and for each other one why not."""
        if requested not in (None, *SOURCES):
            raise ModelError(f"Models learn from {', '.join(SOURCES)}, not from {requested!r}.")
        if requested and method != "auto":
            method_spec(method).check_source(method, requested)
        if hashing and requested == "clicks":
            raise ModelError("Codes are learned from labels or captions, not from clicks. Add --from labels.")
        unused = {source: reason for source in SOURCES if (reason := _ruled_out(source, method, requested, hashing))}
        possible = [source for source in SOURCES if source not in unused]
        refusals = {source: error for source in possible if (error := self.refusal(source))}
        sources = [source for source in possible if source not in refusals]
        if not sources:
            present = [source for source in possible if self.describe(source)]
            if not present and method == "auto" and not requested:
                raise ModelError(
                    "There are no labels, clicks or captions to learn from. "
                    "Label some items or mark some results, or import a click log."
                )
            raise refusals[(present or possible)[0]]
        unused |= {source: str(error) for source, error in refusals.items()}
        if method != "auto" or hashing:
            unused |= dict.fromkeys(sources[1:], f"this method learns from one source, and took the {sources[0]}")
        elif not self.data.aligned and {"labels", "captions"} <= set(sources):
            unused["captions"] = "a pair of encoders gets its space from the labels, with those items' captions"
        return [source for source in sources if source not in unused], unused


def _ruled_out(source: str, method: str, requested: str | None, hashing: bool) -> str | None:
    if requested and source != requested:
        return f"the {requested} were asked for"
    if method != "auto" and source not in method_spec(method).learns_from:
        if source == "captions" and "labels" in method_spec(method).learns_from:
            return f"{method} reads the labelled items' captions only as examples of their labels"
        return f"{method} does not learn from {source}"
    return "codes are not learned from clicks" if hashing and source == "clicks" else None


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
