"""The paper's figures."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.paper.worlds import Sample, stakes
from cssvm import BayesClassifier, CostSensitiveSVC

REACH = 3.5
# Colour and marker; the pair can be told apart without colour vision.
CLASSES = {1: ("#0072b2", "o"), -1: ("#e69f00", "s")}
# Colour, style and width.
LINES = {
    "learned boundary": ("black", "solid", 1.6),
    "margins": ("black", "dotted", 1.0),
    "Bayes boundary": ("#cc3366", "dashed", 1.6),
}


class Panel(NamedTuple):
    title: str
    sample: Sample
    svm: CostSensitiveSVC
    bayes: BayesClassifier


def cost_functions(file: Path) -> None:
    figure = Figure(figsize=(4.5, 3), layout="constrained")
    axes = figure.subplots()
    x1 = np.linspace(-5, 5, 200)
    for (y, (colour, _)), costs in zip(CLASSES.items(), stakes(x1[:, None]).T, strict=True):
        axes.plot(x1, costs, color=colour, label=f"class {y:+}")
    axes.set(xlabel="x₁", ylabel="cost of a mistake")
    axes.legend(frameon=False)
    figure.savefig(file)


def boundaries(file: Path, title: str, panels: list[list[Panel]]) -> None:
    rows = len(panels)
    columns = len(panels[0])
    figure = Figure(figsize=(max(8, 3.1 * columns), 3.3 * rows + 1), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
    for axes, panel in zip(grid.flat, chain(*panels), strict=True):
        _draw(axes, panel)
    key = [Line2D([], [], c=c, ls=ls, lw=lw, label=name) for name, (c, ls, lw) in LINES.items()]
    key += [
        Line2D([], [], c=c, marker=marker, ls="", label=f"class {y:+}")
        for y, (c, marker) in CLASSES.items()
    ]
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False)
    figure.suptitle(f"{title} (synthetic data; a point's area is its training cost)")
    figure.savefig(file, dpi=90)


def _draw(axes: Axes, panel: Panel) -> None:
    X, labels, costs = panel.sample
    for y, (colour, marker) in CLASSES.items():
        members = labels == y
        x1, x2 = X[members].T
        axes.scatter(x1, x2, 12 * costs[members], colour, marker=marker, alpha=0.55, linewidths=0)

    ticks = np.linspace(-REACH, REACH, 140)
    points = np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)
    scores = panel.svm.decision_function(points)
    contours = {
        "learned boundary": (scores, [0]),
        "margins": (scores, [-1, 1]),
        # Just under zero, since ties are positive, and between separable classes a whole band ties.
        "Bayes boundary": (panel.bayes.decision_function(points), [-1e-9]),
    }
    for name, (values, levels) in contours.items():
        colour, style, width = LINES[name]
        surface = values.reshape(len(ticks), -1)
        axes.contour(
            ticks, ticks, surface, levels, colors=colour, linestyles=style, linewidths=width
        )
    chosen = f"C = {panel.svm.C:g}, gamma = {panel.svm.gamma_:g}"
    axes.set_title(f"{panel.title}\n{chosen}", fontsize=10)
    axes.set(xlim=(-REACH, REACH), ylim=(-REACH, REACH), xlabel="x₁", ylabel="x₂", aspect="equal")
    axes.label_outer()
