"""How close do cross-validated SVMs come to the Bayes rule on the paper's problems?"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

from benchmarks.paper import plots
from benchmarks.paper.ways import WAYS
from benchmarks.paper.worlds import (
    OVERLAPPING,
    SEPARABLE,
    TARGET_ROWS,
    Sample,
    mean_and_error,
    verdict,
)
from cssvm import CostSensitiveSVC, cost_scorer

SIZES = (128, 256, 512)
NORMS = (1, 2)
GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.01, 0.03, 0.1, 0.3]}
# So large that no example of a separable sample is left any slack.
HARD_MARGIN_C = 1e6


class SampleFit(NamedTuple):
    sample: Sample
    svm: CostSensitiveSVC
    risk: float


def cross_validated(way: str, norm: int, rows: int, seed: int, grid: dict) -> SampleFit:
    X, y, costs = OVERLAPPING.sample(rows, seed)
    known = WAYS[way].known_costs(y, costs)
    search = GridSearchCV(CostSensitiveSVC(norm=norm, n_jobs=1), grid, scoring=cost_scorer, cv=5)
    with config_context(enable_metadata_routing=True):
        svm = search.fit(X, y, sample_weight=known).best_estimator_
    return SampleFit(Sample(X, y, known), svm, OVERLAPPING.risk(svm.predict))


def hard_margin(way: str, rows: int, seed: int) -> SampleFit:
    X, y, costs = SEPARABLE.sample(rows, seed)
    known = WAYS[way].known_costs(y, costs)
    svm = CostSensitiveSVC(C=HARD_MARGIN_C, gamma=0.03, n_jobs=1).fit(X, y, known)
    return SampleFit(Sample(X, y, known), svm, SEPARABLE.risk(svm.predict))


def panel(title: str, fit: SampleFit, separable: bool = False) -> plots.Panel:
    bayes = (SEPARABLE if separable else OVERLAPPING).bayes()
    return plots.Panel(f"{title}: risk {fit.risk:.4f}", fit.sample, fit.svm, bayes)


def overlapping(
    way: str, sizes: Sequence[int], samples: int, grid: dict, n_jobs: int
) -> list[list[plots.Panel]]:
    """Print each norm's risk at each size. The panels show the first sample, not the best."""
    panels: list[list[plots.Panel]] = []
    for norm in NORMS:
        panels.append([])
        for rows in sizes:
            fits = Parallel(n_jobs)(
                delayed(cross_validated)(way, norm, rows, seed, grid) for seed in range(samples)
            )
            risks = [fit.risk for fit in fits]
            name = f"{norm}-norm, {rows} rows"
            judged = f"  {verdict(risks)}" if (way, rows) == ("direct costs", TARGET_ROWS) else ""
            print(f"  {f'{way}, {name}':32}{mean_and_error(risks)}{judged}", flush=True)
            panels[-1].append(panel(name, fits[0]))
    return panels


def separable(rows: int, samples: int) -> list[plots.Panel]:
    print(f"Separable classes, hard margin, {rows} rows")
    panels = []
    scores = []
    for way in ("direct costs", "cost-blind"):
        fits = [hard_margin(way, rows, seed) for seed in range(samples)]
        print(f"  {way:32}{mean_and_error([fit.risk for fit in fits])}")
        panels.append(panel(way.capitalize(), fits[0], separable=True))
        scores.append([fit.svm.decision_function(fit.sample.X) for fit in fits])
    print(f"  their decision values differ by at most {np.ptp(scores, axis=0).max():.1g}")
    return panels


def run(
    out: Path, samples: int, sizes: Sequence[int] = SIZES, grid: dict = GRID, n_jobs: int = -1
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    print(f"True risk on the synthetic Gaussians: mean of {samples} samples ± standard error")
    for name, rule in (("Bayes", OVERLAPPING.bayes()), ("cost-blind", OVERLAPPING.bayes((1, 1)))):
        print(f"  {f'{name} rule':32}{OVERLAPPING.risk(rule.predict, step=0.02):.4f}")
    direct = overlapping("direct costs", sizes, samples, grid, n_jobs)
    by_class = overlapping("class means", sizes[-1:], samples, grid, n_jobs)
    apart = separable(sizes[-1], samples)

    plots.cost_functions(out / "costs.png")
    plots.boundaries(out / "boundaries.png", "Example costs", direct)
    plots.boundaries(out / "class-means.png", "Class-mean costs", [[row[0] for row in by_class]])
    plots.boundaries(out / "separable.png", "Separable classes", [apart])
    print(f"Plots are in {out}")
