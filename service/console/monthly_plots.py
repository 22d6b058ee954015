"""The plots of monitoring. A month that has an alert is shaded."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from service.console.drawing import BLUE, GREY, ORANGE, as_shares, svg
from service.console.plots import cost_bars
from service.portfolio.monitoring.alert_tests import MIN_PSI
from service.portfolio.monitoring.schemas import Alert, Drift, Month

MONTHS = 12
SIZE = (7.6, 2.6)


def plots(months: Sequence[Month], alerts: Sequence[Alert]) -> dict[str, Markup | None]:
    # Only an alert on defaults names its month. The others are of the last 30 days.
    alerted = {alert.kind: [months[-1].month] for alert in alerts}
    alerted["bad_rate"] = [alert.subject for alert in alerts if alert.kind == "bad_rate"]
    approvals = _by_month(_draw_approvals, "Approvals", months, alerted.get("approval_rate", []))
    costs = None
    if any(month.resolved for month in months):
        costs = _by_month(_draw_costs, "Expected and realised cost", months, alerted["bad_rate"])
    drift = _by_month(_draw_drift, "Drift", months, alerted.get("drift", []))
    return {"approvals": approvals, "costs": costs, "drift": drift}


def main_drift(month: Month) -> Drift:
    """The drift of the version which made most of the month's decisions."""
    return max(month.drift, key=lambda drift: drift.rows)


def _draw_approvals(axes: Axes, months: Sequence[Month]) -> None:
    axes.plot(_column(months, "approval_rate"), "o-", color=BLUE, label="Approved", clip_on=False)
    axes.plot(_column(months, "referral_rate"), "s--", color=GREY, label="Referred", clip_on=False)
    axes.set(ylim=(0, 1), ylabel="Of all decisions")
    as_shares(axes.yaxis)


def _draw_costs(axes: Axes, months: Sequence[Month]) -> None:
    places = np.arange(len(months))
    cost_bars(axes, places, _column(months, "expected_cost"), _column(months, "realised_cost"))


def _draw_drift(axes: Axes, months: Sequence[Month]) -> None:
    drifts = [main_drift(month) for month in months]
    scores = np.array([drift.score for drift in drifts], float)
    largest = np.array([max((drift.features or {}).values(), default=np.nan) for drift in drifts])
    axes.plot(scores, "o-", color=BLUE, label="The score")
    axes.plot(largest, "s--", color=GREY, label="The feature that moved most")
    axes.axhline(MIN_PSI, color=ORANGE, linestyle=":", label=f"Stable below {MIN_PSI}")
    axes.set(ylim=(0, None), ylabel="PSI")


def _column(months: Sequence[Month], name: str) -> np.ndarray:
    return np.array([getattr(month, name) for month in months], float)


def _by_month(
    draw: Callable[[Axes, Sequence[Month]], None],
    title: str,
    months: Sequence[Month],
    alerted: Collection[str],
) -> Markup:
    def with_months(axes: Axes) -> None:
        draw(axes, months)
        shaded = [place for place, month in enumerate(months) if month.month in alerted]
        for place in shaded:
            label = "Alert" if place == shaded[0] else None
            axes.axvspan(place - 0.5, place + 0.5, color="#fbe3e1", zorder=0, label=label)
        axes.set_xticks(range(len(months)), [month.month for month in months], fontsize=8)
        axes.set_xlim(-0.6, max(len(months), 6) - 0.4)

    return svg(with_months, f"{title} by month, as in the table", SIZE)
