"""A benchmark's runs, summarised as text, JSON or LaTeX."""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from crosslens.evaluation.metrics import Scores
from crosslens.evaluation.significance import compare
from crosslens.records import Floats, Integers

RATES = tuple(np.linspace(0, 1, 21).round(2).tolist())
"""The recall and fallout levels at which curves are measured."""
TOP_N = (1, 5, 10, 20, 50, 100, 200, 500, 1000)
CURVES = (
    *(f"precision_at_recall@{rate}" for rate in RATES),
    *(f"recall_at_fallout@{rate}" for rate in RATES),
    *(f"precision@{n}" for n in TOP_N),
)
DIRECTION_LABELS = {"image_to_text": "I→T", "text_to_image": "T→I"}
_LATEX_SYMBOLS = str.maketrans({"±": r"$\pm$", "→": r"$\to$"})


@dataclass(frozen=True, kw_only=True)
class Run:
    """One method with one seed.

    `scores` is keyed by direction. `before` and `after` are the image and text vectors of a sample of test items,
    from the encoder and from the trained model; `classes` has those items' classes.
    """

    method: str
    swept: dict[str, Any]
    seed: int
    seconds: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Scores] = field(default_factory=dict)
    history: dict[str, list[float]] = field(default_factory=dict)
    by_class: dict[str, float] = field(default_factory=dict)
    classes: Integers | None = None
    before: tuple[Floats, Floats] | None = None
    after: tuple[Floats, Floats] | None = None

    @property
    def title(self) -> str:
        """The method, with any swept value."""
        return " ".join([self.method, *(f"{name}={value}" for name, value in self.swept.items())])


@dataclass(frozen=True)
class Results:
    """All runs. The first method is the one that the others are compared with."""

    source: str
    runs: list[Run]
    measure: str = "map"
    resplit: bool = False

    def by_title(self) -> dict[str, list[Run]]:
        """Group the runs that differ only in their seed."""
        groups = defaultdict(list)
        for run in self.runs:
            groups[run.title].append(run)
        return dict(groups)

    def _per_query(self, runs: list[Run]) -> Any:
        """Average over an item's two directions, and over the seeds unless each drew its own split."""
        by_seed = []
        for run in runs:
            directions = [scores.per_query[self.measure] for scores in run.scores.values()]
            if len(directions[0]) == len(directions[-1]):
                by_seed.append(np.mean(directions, axis=0))
            else:
                by_seed.append(np.concatenate(directions))
        return np.concatenate(by_seed) if self.resplit else np.mean(by_seed, axis=0)

    def _mean_over_directions(self, run: Run) -> float:
        return float(np.mean([scores.mean(self.measure) or 0 for scores in run.scores.values()]))

    def as_json(self) -> dict[str, Any]:
        """Return each measure's mean and standard deviation over the seeds."""
        groups = self.by_title()
        baseline = next(iter(groups.values()))
        methods = {}
        for title, runs in groups.items():
            entry: dict[str, Any] = {direction: _summarise(runs, direction) for direction in runs[0].scores}
            entry["mean"] = _mean_and_std([self._mean_over_directions(run) for run in runs])
            entry["seconds"] = _mean_and_std([run.seconds for run in runs])
            entry["settings"] = [run.settings for run in runs]
            if runs is not baseline:
                entry["against_first"] = asdict(compare(self._per_query(baseline), self._per_query(runs)))
            methods[title] = entry
        return {"source": self.source, "seeds": len(baseline), "measure": self.measure, "methods": methods}

    def table(self) -> list[list[str]]:
        """Return a heading row, a row for each method, and rows for the chance level and the numbers of queries."""
        methods = self.as_json()["methods"]
        directions = list(self.runs[0].scores)
        baseline = next(iter(methods))
        headings = [f"{self.measure} {DIRECTION_LABELS[direction]}" for direction in directions]
        rows = [["method", *headings, "mean", f"against {baseline} (95%)", "seconds"]]
        for title, entry in methods.items():
            cells = [_cell(entry[direction][self.measure]) for direction in directions]
            gain = entry.get("against_first")
            interval = f"{gain['low']:+.3f} to {gain['high']:+.3f}" if gain else ""
            rows.append([title, *cells, _cell(entry["mean"]), interval, f"{entry['seconds']['mean']:.1f}"])
        for name, number_format in (("chance", ".3f"), ("queries", ".0f"), ("queries_without_relevant", ".0f")):
            cells = [format(methods[baseline][direction][name]["mean"], number_format) for direction in directions]
            rows.append([name.replace("_", " "), *cells, "", "", ""])
        return rows

    def as_text(self) -> str:
        """Return the table in aligned columns."""
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)

    def as_latex(self) -> str:
        """Return the table for the booktabs package."""
        head, *body = map(_latex_row, self.table())
        columns = "l" + "c" * (len(self.runs[0].scores) + 3)
        begin = rf"\begin{{tabular}}{{{columns}}}"
        return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def _latex_row(cells: list[str]) -> str:
    escaped = [re.sub(r"([_%&#$])", r"\\\1", cell).translate(_LATEX_SYMBOLS) for cell in cells]
    return " & ".join(escaped) + r" \\"


def _summarise(runs: list[Run], direction: str) -> dict[str, dict[str, float | None]]:
    """Average each number over the seeds, leaving out the points of the recall and fallout curves."""
    summaries = [run.scores[direction].summary() for run in runs]
    names = [name for name, value in summaries[0].items() if "_at_" not in name and not isinstance(value, dict)]
    return {name: _mean_and_std([summary[name] for summary in summaries]) for name in names}


def _mean_and_std(values: list[Any]) -> dict[str, float | None]:
    if None in values:
        return {"mean": None, "std": None}
    std = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "std": std}


def _cell(mean_and_std: dict[str, float | None]) -> str:
    return " ± ".join(f"{value:.3f}" for value in mean_and_std.values() if value is not None) or "-"
