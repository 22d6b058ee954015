"""Choosing the SVM's parameters by cross-validated money cost."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import log_loss

from service.models.scoring import Assessment, Rule
from service.training.fitting import Design, Parameters, Report, part_of
from service.training.history import History
from service.training.measuring import wrong_decisions
from service.training.schemas import SvmOptions, TrainingOptions
from service.training.splits import sample

MOST_ROWS = 6000
C_VALUES = {"rbf": (0.1, 0.3, 1.0, 3.0, 10.0), "linear": (0.01, 0.1, 1.0), "poly": (0.01, 0.1, 1.0)}
# Multiples of one over the encoded features' total variance.
GAMMA_FACTORS = {"rbf": (0.1, 0.4, 1.6), "poly": (0.3, 1.0)}


@dataclass(frozen=True)
class Trial:
    parameters: Parameters
    converged: bool
    # What each row's out-of-fold decision cost over the right one.
    costs: NDArray
    log_loss: float


def search(
    history: History, options: TrainingOptions, report: Report
) -> tuple[Parameters, dict[str, Any]]:
    """The best parameters, and the record of all that were tried."""
    design = Design(history.take(sample(history, MOST_ROWS, options.seed)), options.seed)
    grid = _candidates(options.svm, float(design.X.var(axis=0).sum()) or 1.0)
    trials = [
        _try(
            design,
            parameters,
            options.policy.rule,
            part_of(report, i / len(grid), (i + 1) / len(grid)),
        )
        for i, parameters in enumerate(grid)
    ]
    chosen = _best(trials, options.policy.rule).parameters
    return chosen, {
        "chosen": chosen.given(),
        "search_rows": len(design.X),
        "folds": len(design.folds),
        "tried": [
            {
                **trial.parameters.given(),
                "mean_cost": float(trial.costs.mean()),
                "log_loss": trial.log_loss,
                "converged": trial.converged,
            }
            for trial in trials
        ],
    }


def _candidates(svm: SvmOptions, variance: float) -> list[Parameters]:
    kernels = [svm.kernel] if svm.kernel else ["rbf"] if svm.gamma else ["rbf", "linear"]
    grid = []
    for kernel in kernels:
        gammas: list[float | None] = [None]
        if kernel != "linear":
            gammas = (
                [svm.gamma]
                if svm.gamma
                else [float(f"{f / variance:.3g}") for f in GAMMA_FACTORS[kernel]]
            )
        degree, coef0 = (svm.degree, 1.0) if kernel == "poly" else (None, None)
        norms, penalties = (
            [svm.norm] if svm.norm else [2, 1],
            [svm.C] if svm.C else C_VALUES[kernel],
        )
        grid += [
            Parameters(kernel, norm, C, gamma, degree, coef0, svm.max_iter)
            for norm, C, gamma in product(norms, penalties, gammas)
        ]
    return grid


def _try(design: Design, parameters: Parameters, rule: Rule, report: Report) -> Trial:
    scores, converged = design.out_of_fold(parameters, report)
    probability_bad = design.calibrate(scores).probability_bad(scores, design.stakes)
    assessment = Assessment(scores, probability_bad, design.cost_model.four_costs(design.stakes))
    history = design.history
    costs = history.own_costs * wrong_decisions(assessment, history, rule)
    return Trial(parameters, converged, costs, float(log_loss(~history.good, probability_bad)))


def _best(trials: list[Trial], rule: Rule) -> Trial:
    """The cheapest trial or, where chance could explain its lead, the one with best probabilities.

    A few large loans make money a noisy judge, and expected costs rest on the probabilities.
    """
    trials = [trial for trial in trials if trial.converged] or trials
    cheapest = min(trials, key=lambda trial: trial.costs.sum())
    if rule == "svm_sign":
        return cheapest

    def within_one_standard_error(trial: Trial) -> bool:
        extra = trial.costs - cheapest.costs
        return bool(extra.mean() <= extra.std() / np.sqrt(len(extra)))

    return min(filter(within_one_standard_error, trials), key=lambda trial: trial.log_loss)
