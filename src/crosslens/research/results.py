"""A benchmark's runs, summed up as text, JSON or LaTeX."""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from crosslens.evaluation.metrics import Scores
from crosslens.evaluation.significance import compare
from crosslens.records import Floats, Integers

SHARES = tuple(np.linspace(0, 1, 21).round(2).tolist())
TOP_N = (1, 5, 10, 20, 50, 100, 200, 500, 1000)
CURVES = (
    *(f"precision_at_recall@{share}" for share in SHARES),
    *(f"recall_at_fallout@{share}" for share in SHARES),
    *(f"precision@{n}" for n in TOP_N),
)
ARROWS = {"image_to_text": "I→T", "text_to_image": "T→I"}


@dataclass(frozen=True, kw_only=True)
class Run:
    """One method with one seed. `before` and `after` are some images' and texts' vectors, of the given `classes`."""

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
        """Group the seeds."""
        groups = defaultdict(list)
        for run in self.runs:
            groups[run.title].append(run)
        return dict(groups)

    def _per_query(self, runs: list[Run]) -> Any:
        """Average over an item's two directions, and over the seeds unless each drew its own split."""
        each = []
        for run in runs:
            ways = [scores.per_query[self.measure] for scores in run.scores.values()]
            each.append(np.mean(ways, axis=0) if len(ways[0]) == len(ways[-1]) else np.concatenate(ways))
        return np.concatenate(each) if self.resplit else np.mean(each, axis=0)

    def as_json(self) -> dict[str, Any]:
        """Return each measure's mean and standard deviation over the seeds."""
        groups, methods = self.by_title(), {}
        first = next(iter(groups.values()))
        for title, runs in groups.items():
            summaries = {way: [run.scores[way].summary() for run in runs] for way in runs[0].scores}
            entry: dict[str, Any] = {
                way: {
                    name: _spread([one[name] for one in all_])
                    for name, value in all_[0].items()
                    if "_at_" not in name and not isinstance(value, dict)
                }
                for way, all_ in summaries.items()
            }
            entry["mean"] = _spread(
                [np.mean([scores.mean(self.measure) or 0 for scores in run.scores.values()]) for run in runs]
            )
            entry |= {"seconds": _spread([run.seconds for run in runs]), "settings": [run.settings for run in runs]}
            if runs is not first:
                entry["against_first"] = asdict(compare(self._per_query(first), self._per_query(runs)))
            methods[title] = entry
        return {"source": self.source, "seeds": len(first), "measure": self.measure, "methods": methods}

    def table(self) -> list[list[str]]:
        """Return a heading row, a row for each method, and the chance level."""
        methods, ways = self.as_json()["methods"], list(self.runs[0].scores)
        first = next(iter(methods))
        rows = [
            ["method", *(f"{self.measure} {ARROWS[way]}" for way in ways), "mean", f"against {first} (95%)", "seconds"]
        ]
        for title, entry in methods.items():
            cells = [_cell(spread) for spread in (*(entry[way][self.measure] for way in ways), entry["mean"])]
            gain = entry.get("against_first")
            rows.append(
                [
                    title,
                    *cells,
                    f"{gain['low']:+.3f} to {gain['high']:+.3f}" if gain else "",
                    f"{entry['seconds']['mean']:.1f}",
                ]
            )
        for name, form in (("chance", ".3f"), ("queries", ".0f"), ("queries_without_relevant", ".0f")):
            rows.append(
                [name.replace("_", " "), *(format(methods[first][way][name]["mean"], form) for way in ways), "", "", ""]
            )
        return rows

    def as_text(self) -> str:
        """Return the table in aligned columns."""
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    def as_latex(self) -> str:
        """Return the table for the booktabs package."""
        symbols = str.maketrans({"±": r"$\pm$", "→": r"$\to$"})
        head, *body = (
            " & ".join(re.sub(r"([_%&#$])", r"\\\1", cell).translate(symbols) for cell in row) + r" \\"
            for row in self.table()
        )
        columns = "l" + "c" * (len(self.runs[0].scores) + 3)
        return "\n".join(
            [
                rf"\begin{{tabular}}{{{columns}}}",
                r"\toprule",
                head,
                r"\midrule",
                *body,
                r"\bottomrule",
                r"\end{tabular}",
            ]
        )


def _spread(values: list[Any]) -> dict[str, float | None]:
    if None in values:
        return {"mean": None, "std": None}
    return {"mean": float(np.mean(values)), "std": float(np.std(values, ddof=1)) if len(values) > 1 else None}


def _cell(spread: dict[str, float | None]) -> str:
    return " ± ".join(f"{value:.3f}" for value in spread.values() if value is not None) or "-"
