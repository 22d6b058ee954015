"""A version against its baselines on the same rows, with paired bootstrap intervals."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from service.core.formatting import format_money
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.metrics import BaselineFigures, Lead, ProbabilityFigures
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
) -> dict[str, BaselineFigures]:
    """Each baseline's own figures, and the version's lead over it: positive where it did better.

    `subject` is what the verdicts call the decisions in `approved`.
    """
    their_approvals = [baseline.approved(costs) for baseline in baselines.values()]
    differences = approved.astype(float) - their_approvals
    stakes = reduce_costs(costs) * test.counts[:, None]
    leads = paired_leads(differences, test.earned, stakes, seed)

    known = ~np.isnan(test.profits)
    profit_leads: Sequence[Lead | None] = [None] * len(baselines)
    if known.any():
        profits = test.profits * test.counts
        profit_leads = paired_leads(differences[:, known], profits[known], stakes[known], seed)

    comparison: dict[str, BaselineFigures] = {}
    for name, lead, profit_lead in zip(baselines, leads, profit_leads, strict=True):
        comparison[name] = {
            **decision_figures(Actions(baselines[name].approved(costs)), test),
            **_probability_figures(baselines[name], test),
            "lead": lead,
            "realised_profit_lead": profit_lead,
            "verdict": _verdict(LABELS[name], subject, lead, profit_lead),
        }
    return comparison


def baseline_warnings(comparison: dict[str, BaselineFigures]) -> list[Notice]:
    """The verdicts on baselines that won by more than chance explains."""
    warnings = []
    for name, figures in comparison.items():
        leads = figures["lead"], figures["realised_profit_lead"]
        if any(lead and lead["winner"] == "baseline" for lead in leads):
            warnings.append(notice("baseline_wins", name, verdict=figures["verdict"]))
    return warnings


def paired_leads(differences: NDArray, earned: NDArray, stakes: NDArray, seed: int) -> list[Lead]:
    """The version's lead in money over each baseline.

    `differences` has a line for each baseline: 1 where only the version approves, and -1 where
    only the baseline does. `earned` is what approving each row brought. `stakes` are its gain and
    loss.
    """
    rng = np.random.default_rng(seed)
    rows = len(earned)
    gain, loss = stakes.T
    resampled = []
    by_luck = []
    for _ in range(RESAMPLES):
        resampled.append(differences @ (earned * _drawn(rng, rows)))
        # If the few loans in dispute were all repaid, no resample holds a default. So a winner must
        # also beat a simulation in which each loan defaults at its break-even probability.
        repaid = rng.random(rows) * (gain + loss) < loss
        by_luck.append(differences @ np.where(repaid, gain, -loss))
    intervals = np.percentile(resampled, PERCENTILES, axis=0).T
    luck_intervals = np.percentile(by_luck, PERCENTILES, axis=0).T
    return list(map(_lead, (differences @ earned).tolist(), intervals, luck_intervals))


def _lead(money: float, interval: NDArray, luck: NDArray) -> Lead:
    lead: Lead = {"money": money, "interval": interval.tolist(), "winner": "unclear"}
    margin = ROUNDING * abs(money)
    if interval[0] > 0 and money > luck[1] + margin:
        lead["winner"] = "version"
    elif interval[1] < 0 and money < luck[0] - margin:
        lead["winner"] = "baseline"
    return lead


def savings_intervals(
    mistake_costs: dict[str, NDArray], test: TrainingData, seed: int
) -> dict[str, list[float] | None]:
    """An interval for each decider, given its cost on each row. All use the same resamples."""
    declining_all = test.at_stake * test.good
    approving_all = test.at_stake * ~test.good
    by_row = np.array([*mistake_costs.values(), declining_all, approving_all])
    rng = np.random.default_rng(seed)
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


def _probability_figures(baseline: Baseline, test: TrainingData) -> ProbabilityFigures:
    if baseline.probability_bad is None:
        return {}
    return probability_figures(baseline.probability_bad, test)


def _verdict(label: str, subject: str, lead: Lead, profit_lead: Lead | None) -> str:
    def in_words(lead: Lead, verb: str, if_ahead: str, if_behind: str) -> str:
        money = lead["money"]
        if not money:
            return f"{verb} the same as {subject}"
        low, high = sorted(end * np.sign(money) + 0.0 for end in lead["interval"])
        doubt = "; that could be chance" if lead["winner"] == "unclear" else ""
        return (
            f"{verb} {format_money(abs(money))} {if_ahead if money > 0 else if_behind} than "
            f"{subject} ({CONFIDENCE:.0%} interval {format_money(low)} to {format_money(high)})"
            f"{doubt}"
        )

    verdict = f"On the test rows, {label} {in_words(lead, 'cost', 'more', 'less')}."
    if profit_lead:
        verdict += f" In realised profit it {in_words(profit_lead, 'earned', 'less', 'more')}."
    return verdict
