"""A version against its baselines on the same rows, with paired bootstrap intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from service.core.formatting import format_money
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.training.evaluation.actions import Actions
from service.training.evaluation.baselines import LABELS, Baseline
from service.training.evaluation.intervals import CONFIDENCE
from service.training.evaluation.metrics import decision_figures, probability_figures

RESAMPLES = 2000
PERCENTILES = (50 - 50 * CONFIDENCE, 50 + 50 * CONFIDENCE)
ROUNDING = 1e-9


def compare(
    approved: NDArray,
    baselines: dict[str, Baseline],
    costs: NDArray,
    test: TrainingData,
    seed: int,
    subject: str,
) -> dict[str, dict[str, Any]]:
    """Each baseline's own figures, and the version's lead over it: positive where it did better.

    `subject` is what the verdicts call the decisions in `approved`.
    """
    differences = approved.astype(float) - [each.approved(costs) for each in baselines.values()]
    stakes, profits = reduce_costs(costs) * test.counts[:, None], test.profits * test.counts
    leads = paired_leads(differences, test.earned, stakes, seed)
    profit_leads: list[Any] = [None] * len(baselines)
    if (known := ~np.isnan(test.profits)).any():
        profit_leads = paired_leads(differences[:, known], profits[known], stakes[known], seed)
    return {
        name: {
            **_figures(baseline, costs, test),
            "lead": lead,
            "realised_profit_lead": profit_lead,
            "verdict": _verdict(LABELS[name], subject, lead, profit_lead),
        }
        for (name, baseline), lead, profit_lead in zip(
            baselines.items(), leads, profit_leads, strict=True
        )
    }


def baseline_warnings(comparison: dict[str, dict[str, Any]]) -> list[Notice]:
    """The verdicts on baselines that won by more than chance explains."""
    return [
        notice("baseline_wins", name, verdict=each["verdict"])
        for name, each in comparison.items()
        if any(
            lead and lead["winner"] == "baseline"
            for lead in (each["lead"], each["realised_profit_lead"])
        )
    ]


def paired_leads(
    differences: NDArray, earned: NDArray, stakes: NDArray, seed: int
) -> list[dict[str, Any]]:
    """The version's lead in money over each baseline.

    `differences` has a line for each baseline: 1 where only the version approves, and -1 where
    only the baseline does. `earned` is what approving each row brought. `stakes` are its gain and
    loss.
    """
    rng, rows = np.random.default_rng(seed), len(earned)
    gain, loss = stakes.T
    resampled, by_luck = [], []
    for _ in range(RESAMPLES):
        resampled.append(differences @ (earned * _drawn(rng, rows)))
        # If the few loans in dispute were all repaid, no resample holds a default. So a winner must
        # also beat a simulation in which each loan defaults at its break-even probability.
        repaid = rng.random(rows) * (gain + loss) < loss
        by_luck.append(differences @ np.where(repaid, gain, -loss))
    intervals, lucky = (np.percentile(each, PERCENTILES, axis=0).T for each in (resampled, by_luck))

    def lead(money: float, interval: NDArray, luck: NDArray) -> dict[str, Any]:
        margin = ROUNDING * abs(money)
        ahead = interval[0] > 0 and money > luck[1] + margin
        behind = interval[1] < 0 and money < luck[0] - margin
        winner = "version" if ahead else "baseline" if behind else "unclear"
        return {"money": money, "interval": interval.tolist(), "winner": winner}

    return list(map(lead, (differences @ earned).tolist(), intervals, lucky))


def savings_intervals(
    mistake_costs: dict[str, NDArray], test: TrainingData, seed: int
) -> dict[str, list[float] | None]:
    """An interval for each decider, given its cost on each row. All use the same resamples."""
    constants = test.at_stake * test.good, test.at_stake * ~test.good
    by_row, rng = np.array([*mistake_costs.values(), *constants]), np.random.default_rng(seed)
    sums = np.array([by_row @ _drawn(rng, len(test)) for _ in range(RESAMPLES)])
    best_constant = sums[:, -2:].min(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        savings = 1 - sums[:, :-2] / best_constant
    if not np.isfinite(savings).all():  # as when a draw has one class only
        return dict.fromkeys(mistake_costs)
    intervals = np.percentile(savings, PERCENTILES, axis=0)
    return dict(zip(mistake_costs, intervals.T.tolist(), strict=True))


def _drawn(rng: np.random.Generator, rows: int) -> NDArray:
    """How often a bootstrap sample holds each row."""
    return np.bincount(rng.integers(rows, size=rows), minlength=rows)


def _figures(baseline: Baseline, costs: NDArray, test: TrainingData) -> dict[str, Any]:
    figures = decision_figures(Actions(baseline.approved(costs)), test)
    if baseline.probability_bad is None:
        return figures
    return figures | probability_figures(baseline.probability_bad, test)


def _verdict(
    label: str, subject: str, lead: dict[str, Any], profit_lead: dict[str, Any] | None
) -> str:
    def told(lead: dict[str, Any], verb: str, if_ahead: str, if_behind: str) -> str:
        money, interval = lead["money"], lead["interval"]
        if not money:
            return f"{verb} the same as {subject}"
        low, high = sorted(end * np.sign(money) + 0.0 for end in interval)
        doubt = "; that could be chance" if lead["winner"] == "unclear" else ""
        return (
            f"{verb} {format_money(abs(money))} {if_ahead if money > 0 else if_behind} than "
            f"{subject} ({CONFIDENCE:.0%} interval {format_money(low)} to {format_money(high)})"
            f"{doubt}"
        )

    verdict = f"On the test rows, {label} {told(lead, 'cost', 'more', 'less')}."
    if profit_lead:
        verdict += f" In realised profit it {told(profit_lead, 'earned', 'less', 'more')}."
    return verdict
