"""The paper's figures. `scores` has, for each tuning, a row of decision values for each sample."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from benchmarks.letter_e.letters import ACROSS, UP, best_scores
from benchmarks.letter_e.truth import LIMIT, Population

# Colour and style; they can be told apart without colour vision.
LINES = {
    "intercept": ("#e69f00", "dashdot"),
    "joint": ("#009e73", "dashed"),
    "asymmetric": ("#0072b2", "solid"),
}
# As many as the paper draws.
SAMPLES_DRAWN = 7
# Below this share of the highest density there are few rows, and a boundary hardly matters.
EMPTY = 0.02


def boundaries(file: Path, truth: Population, scores: dict[str, NDArray]) -> None:
    figure = Figure(figsize=(8.4, 4.6), layout="constrained")
    panels = figure.subplots(1, len(scores), sharey=True)
    for axes, (how, samples) in zip(panels, scores.items(), strict=True):
        axes.contourf(ACROSS, UP, truth.negative.reshape(len(UP), -1), 5, cmap="Greys", alpha=0.35)
        for row in samples[:SAMPLES_DRAWN]:
            _boundary(axes, truth, row, LINES[how][0], 0.8)
        _boundary(axes, truth, best_scores(truth), "black", 1.8)
        axes.set(title=how, xlim=(-1, 3), ylim=(-3, 3), aspect="equal")
    figure.suptitle(
        f"Boundaries at a false positive rate of {LIMIT} (synthetic data)\n"
        "Black: the optimum. Grey: the negative class. Positive is to the right.",
        fontsize=10,
    )
    figure.savefig(file, dpi=80)


def _boundary(axes: Axes, truth: Population, scores: NDArray, colour: str, width: float) -> None:
    level = np.quantile(scores, 1 - LIMIT, weights=truth.negative, method="inverted_cdf")
    density = truth.negative + truth.positive
    surface = np.ma.masked_where(density < EMPTY * density.max(), scores).reshape(len(UP), -1)
    axes.contour(ACROSS, UP, surface, [level], colors=colour, linewidths=width, linestyles="solid")


def curves(file: Path, truth: Population, scores: dict[str, NDArray]) -> None:
    figure = Figure(figsize=(8.4, 3.6), layout="constrained")
    roc, total = figure.subplots(1, 2)
    rates = np.linspace(0, 1, 401)
    lines = LINES | {"optimum": ("black", "dotted")}
    for name, samples in (scores | {"optimum": best_scores(truth)[None]}).items():
        errors = np.mean([np.interp(rates, *truth.curve(row)) for row in samples], axis=0)
        colour, style = lines[name]
        roc.plot(rates, 1 + rates - 2 * errors, color=colour, linestyle=style, label=name)
        total.plot(rates, errors, color=colour, linestyle=style)
    for axes in (roc, total):
        axes.axvline(LIMIT, color="grey", linewidth=0.6)
    roc.set(xlabel="false positive rate", ylabel="true positive rate", xlim=(0, 1), ylim=(0, 1))
    total.set(xlabel="false positive rate", ylabel="total error", xlim=(0, 0.4), ylim=(0.34, 0.44))
    roc.legend(frameon=False, loc="lower right")
    figure.suptitle("True rates as the threshold moves, mean over samples (synthetic data)")
    figure.savefig(file, dpi=80)
