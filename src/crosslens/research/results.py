"""A benchmark's runs, summarised as text, JSON or LaTeX."""

import re
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from crosslens.evaluation.formulas import Doubles
from crosslens.evaluation.metrics import Scores
from crosslens.evaluation.significance import Comparison
from crosslens.records import Floats, Integers
from crosslens.research import intervals
from crosslens.research.protocol import Protocol
from crosslens.training.method import Schedule
from crosslens.training.settings import setting_names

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
    trials: int = 0
    """How many trainings chose its settings."""
    best_epoch: int = 0
    precision: str = "float32"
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
    measure: str
    protocol: Protocol

    def by_title(self) -> dict[str, list[Run]]:
        """Group the runs that differ only in their seed."""
        groups = defaultdict(list)
        for run in self.runs:
            groups[run.title].append(run)
        return dict(groups)

    def _per_query(self, run: Run) -> Doubles:
        """Average over an item's two directions."""
        directions = [scores.per_query[self.measure] for scores in run.scores.values()]
        if len(directions[0]) == len(directions[-1]):
            return np.asarray(np.mean(directions, axis=0))
        return np.concatenate(directions)

    def _gain(self, baseline: list[Run], runs: list[Run]) -> Comparison:
        before, after = (list(map(self._per_query, own)) for own in (baseline, runs))
        if not self.protocol.draws_splits:
            return intervals.on_one_split(before, after)
        sizes = self.protocol.sizes
        return intervals.on_drawn_splits(before, after, sizes["test"] / max(sizes["train"] + sizes["val"], 1))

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
            entry["best_epochs"] = [run.best_epoch for run in runs]
            entry |= {"trials": runs[0].trials, "precision": runs[0].precision}
            if runs is not baseline:
                entry["against_first"] = asdict(self._gain(baseline, runs))
            methods[title] = entry
        about = {"source": self.source, "seeds": len(baseline), "measure": self.measure}
        return about | {"protocol": asdict(self.protocol), "methods": methods}

    def footnotes(self) -> list[str]:
        """Return the protocol, and how each method was trained."""
        lines = self.protocol.lines()
        for title, runs in self.by_title().items():
            if runs[0].settings:
                trials = f"{runs[0].trials} {'trial' if runs[0].trials == 1 else 'trials'}"
                lines.append(f"{title}: {trials} in {runs[0].precision}; {_settings_of(runs)}.")
        return lines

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
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join([*lines, "", *self.footnotes()])

    def as_latex(self) -> str:
        """Return the table for the booktabs package."""
        head, *body = map(_latex_row, self.table())
        columns = "l" + "c" * (len(self.runs[0].scores) + 3)
        begin = rf"\begin{{tabular}}{{{columns}}}"
        comments = [f"% {' '.join(line.split())}" for line in self.footnotes()]
        return "\n".join([begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", *comments])


def _settings_of(runs: list[Run]) -> str:
    """Spell each setting once or, where the seeds chose differently, for each seed."""
    names = dict.fromkeys(name for run in runs for name in run.settings)
    if not any(run.settings["epochs"] for run in runs):
        names = dict.fromkeys(name for name in names if name not in setting_names(Schedule))
    spelled = {name: [_spelled(run.settings.get(name, "-")) for run in runs] for name in names}
    return " ".join(f"{name}={own[0] if len(set(own)) == 1 else '/'.join(own)}" for name, own in spelled.items())


def _spelled(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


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
