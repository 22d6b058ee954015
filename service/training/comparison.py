"""A version against its baselines on the same rows, with paired bootstrap intervals."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.training.baselines import Baseline
from service.training.history import History
from service.training.measuring import decision_figures, probability_figures

RESAMPLES = 2000
CONFIDENCE = 0.95
PERCENTILES = (50 - 50 * CONFIDENCE, 50 + 50 * CONFIDENCE)


def compare(
    approved: NDArray, baselines: dict[str, Baseline], test: History, seed: int
) -> dict[str, dict[str, Any]]:
    """Each baseline's own figures, and the version's lead over it: positive where it did better."""
    # What approving each applicant saves over declining, by the costs and by the realised profit.
    saved = np.where(test.good, test.own_costs, -test.own_costs)
    differences = np.array([approved.astype(int) - each.approved for each in baselines.values()])
    leads = paired_leads(differences * saved, seed)
    profit_leads: list[Any] = [None] * len(baselines)
    if (known := ~np.isnan(test.profits)).any():
        profit_leads = paired_leads((differences * test.profits)[:, known], seed)
    return {
        name: {
            **_figures(baseline, test),
            "lead": lead,
            "realised_profit_lead": profit_lead,
            "verdict": _verdict(baseline.label, lead, profit_lead),
        }
        for (name, baseline), lead, profit_lead in zip(
            baselines.items(), leads, profit_leads, strict=True
        )
    }


def defeats(comparison: dict[str, dict[str, Any]]) -> list[str]:
    """The verdicts on baselines that won by more than chance explains."""
    return [
        f"A baseline wins. {each['verdict']}"
        for each in comparison.values()
        if any(
            lead and lead["winner"] == "baseline"
            for lead in (each["lead"], each["realised_profit_lead"])
        )
    ]


def paired_leads(by_row: NDArray, seed: int) -> list[dict[str, Any]]:
    """The total of each line of `by_row`, whose columns are resampled together."""
    rng, rows = np.random.default_rng(seed), by_row.shape[1]
    amounts = by_row.astype(float)
    totals = [
        amounts @ np.bincount(rng.integers(rows, size=rows), minlength=rows)
        for _ in range(RESAMPLES)
    ]
    return [
        {
            "money": total,
            "interval": [low, high],
            "winner": "version" if low > 0 else "baseline" if high < 0 else "unclear",
        }
        for total, (low, high) in zip(
            amounts.sum(axis=1).tolist(),
            np.percentile(totals, PERCENTILES, axis=0).T.tolist(),
            strict=True,
        )
    ]


def _figures(baseline: Baseline, test: History) -> dict[str, Any]:
    figures = decision_figures(baseline.approved, test)
    if baseline.probability_bad is None:
        return figures
    return figures | probability_figures(baseline.probability_bad, test)


def _verdict(label: str, lead: dict[str, Any], profit_lead: dict[str, Any] | None) -> str:
    def told(lead: dict[str, Any], verb: str) -> str:
        money, interval = lead["money"], lead["interval"]
        if not money:
            return f"{verb} the same as this version"
        low, high = sorted(end * np.sign(money) + 0.0 for end in interval)
        doubt = ", which chance could explain" if lead["winner"] == "unclear" else ""
        return (
            f"{verb} {shown_money(abs(money))} {'less' if money > 0 else 'more'} than this version "
            f"({CONFIDENCE:.0%} interval {shown_money(low)} to {shown_money(high)}){doubt}"
        )

    profit = f" In realised profit it {told(profit_lead, 'earned')}." if profit_lead else ""
    return f"On the test rows, {label} {told(lead, 'saved')}.{profit}"


def shown_money(money: float) -> str:
    return f"{money:,.0f}" if abs(money) >= 100 else f"{money:.3g}"
