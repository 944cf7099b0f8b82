"""The plots of a benchmark report. Each function yields titled figures, or none if the runs lack its data."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from crosslens.research.results import DIRECTION_LABELS, RATES, TOP_N, Results, Run

_MAX_CLASSES = 40
RunsByTitle = dict[str, list[Run]]
TitledFigures = Iterator[tuple[str, Figure]]


def figures(results: Results) -> TitledFigures:
    """Yield the title and figure of each plot that applies to `results`."""
    groups = results.by_title()
    first_seeds = {title: runs[0] for title, runs in groups.items()}
    yield from _sweep(groups, results.measure)
    yield from _curves(groups)
    yield from _by_hamming_radius(first_seeds)
    yield from _losses(first_seeds)
    yield from _by_class(first_seeds)
    yield from _tsne(first_seeds)


def _panels(count: int, columns: int = 3, height: float = 3.0) -> tuple[Figure, list[Any]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((min(11, 5.5 * columns), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _mean_over_seeds(runs: list[Run], direction: str, name: str) -> float:
    return float(np.mean([run.scores[direction].mean(name) or 0 for run in runs]))


def _sweep(groups: RunsByTitle, measure: str) -> TitledFigures:
    """Plot against each swept setting, with a line for each method and each value of the others."""
    for swept in dict.fromkeys(setting for runs in groups.values() for setting in runs[0].swept):
        points_by_line = defaultdict(list)
        for runs in groups.values():
            others = dict(runs[0].swept)
            if swept in others:
                value = others.pop(swept)
                score = np.mean([_mean_over_seeds(runs, direction, measure) for direction in runs[0].scores])
                points_by_line[replace(runs[0], swept=others).title].append((str(value), score))
        figure, (axes,) = _panels(1)
        for title, points in points_by_line.items():
            values, scores = zip(*points, strict=True)
            axes.plot(values, scores, marker="o", label=title)
        axes.set(xlabel=swept, ylabel=f"mean {measure}")
        axes.legend()
        yield f"Sweep of {swept}", figure


def _curves(groups: RunsByTitle) -> TitledFigures:
    first = next(iter(groups.values()))[0]
    curves: list[tuple[str, str, Sequence[float], str, str]] = [
        ("Precision and recall", "precision_at_recall", RATES, "recall", "precision"),
        ("Precision in the top N", "precision", TOP_N, "N", "precision"),
        ("ROC", "recall_at_fallout", RATES, "false positive rate", "true positive rate"),
    ]
    for title, name, points, x_label, y_label in curves:
        x_scale = "log" if x_label == "N" else "linear"
        figure, panels = _panels(len(first.scores))
        for axes, (direction, scores) in zip(panels, first.scores.items(), strict=True):
            xs = [x for x in points if x <= scores.ranked.max()]
            for label, runs in groups.items():
                axes.plot(xs, [_mean_over_seeds(runs, direction, f"{name}@{x}") for x in xs], label=label)
            axes.set(title=DIRECTION_LABELS[direction], xlabel=x_label, ylabel=y_label, ylim=(0, 1.02), xscale=x_scale)
            axes.xaxis.set_major_formatter("{x:g}")
        panels[-1].legend()
        yield title, figure


def _by_hamming_radius(runs: dict[str, Run]) -> TitledFigures:
    hashing_runs = {label: run for label, run in runs.items() if run.scores["text_to_image"].by_radius}
    if not hashing_runs:
        return
    figure, panels = _panels(2)
    for axes, (direction, title) in zip(panels, DIRECTION_LABELS.items(), strict=True):
        for label, run in hashing_runs.items():
            curve = run.scores[direction].by_radius
            axes.plot(curve["recall"], curve["precision"], marker=".", label=label)
        axes.set(title=title, xlabel="recall", ylabel="precision (0 where nothing is found)")
    panels[-1].legend()
    yield "Precision and recall by Hamming radius, first seed", figure


def _losses(runs: dict[str, Run]) -> TitledFigures:
    histories = {label: run.history for label, run in runs.items() if run.history}
    if not histories:
        return
    figure, panels = _panels(len(histories))
    for axes, (label, history) in zip(panels, histories.items(), strict=True):
        for name, values in history.items():
            style = {"color": "black", "linestyle": "--"} if name == "validation" else {}
            axes.plot(range(1, len(values) + 1), values, label=name, **style)
        axes.set(title=label, xlabel="epoch")
        axes.legend()
    yield "Losses and the validation score, first seed", figure


def _by_class(runs: dict[str, Run]) -> TitledFigures:
    baseline = next(iter(runs.values())).by_class
    if not baseline:
        return
    stride = 1 + len(baseline) // (_MAX_CLASSES + 1)
    names = sorted(baseline, key=lambda name: baseline[name])[::stride]
    figure, (axes,) = _panels(1, height=1 + 0.2 * len(names))
    for label, run in runs.items():
        axes.plot([run.by_class[name] for name in names], names, "o", label=label, alpha=0.8)
    axes.set(xlabel="AP, both directions", xlim=(0, 1.02))
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right upper")
    yield f"AP by class ({len(names)} of {len(baseline)}), first seed", figure


def _tsne(runs: dict[str, Run]) -> TitledFigures:
    first = next(iter(runs.values()))
    if first.before is None or first.classes is None or len(first.classes) < 5:
        return
    images, texts = first.before
    if images.shape[1] == texts.shape[1]:
        spaces = {"before": (images, texts)}
    else:  # vectors of different widths cannot share a panel
        spaces = {"images before": (images, texts[:0, :0]), "texts before": (images[:0, :0], texts)}
    spaces |= {label: run.after for label, run in runs.items() if run.after and run.settings}
    figure, panels = _panels(len(spaces), height=3.6)
    for axes, (label, (images, texts)) in zip(panels, spaces.items(), strict=True):
        vectors = np.concatenate([side for side in (images, texts) if side.size])
        tsne = TSNE(perplexity=min(30, len(vectors) / 4), metric="cosine", init="random", random_state=0, max_iter=500)
        image_points, text_points = np.split(tsne.fit_transform(vectors), [len(images)])
        for points, marker in ((image_points, "o"), (text_points, "^")):
            colours = first.classes[: len(points)] % 20
            axes.scatter(*points.T, c=colours, cmap="tab20", vmin=0, vmax=19, marker=marker, s=14, linewidths=0)
        axes.set(title=label, xticks=[], yticks=[])
    yield "t-SNE of test images (●) and texts (▲), coloured by class", figure
