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
    places, kinds = np.arange(len(months)), {each.kind for each in alerts}

    def column(name: str) -> np.ndarray:
        return np.array([getattr(each, name) for each in months], float)

    def approvals(axes: Axes) -> None:
        axes.plot(
            places, column("approval_rate"), "o-", color=BLUE, label="Approved", clip_on=False
        )
        axes.plot(
            places, column("referral_rate"), "s--", color=GREY, label="Referred", clip_on=False
        )
        axes.set(ylim=(0, 1), ylabel="Of all decisions")
        as_shares(axes.yaxis)

    def costs(axes: Axes) -> None:
        cost_bars(axes, places, column("expected_cost"), column("realised_cost"))

    def drift(axes: Axes) -> None:
        found = list(map(main_drift, months))
        scores = np.array([each.score for each in found], float)
        largest = np.array([max((e.features or {}).values(), default=np.nan) for e in found])
        axes.plot(places, scores, "o-", color=BLUE, label="The score")
        axes.plot(places, largest, "s--", color=GREY, label="The feature that moved most")
        axes.axhline(MIN_PSI, color=ORANGE, linestyle=":", label=f"Stable below {MIN_PSI}")
        axes.set(ylim=(0, None), ylabel="PSI")

    # Only an alert on defaults names its month. The others are of the last 30 days.
    latest = [months[-1].month]
    with_defaults = [each.subject for each in alerts if each.kind == "bad_rate"]
    return {
        "approvals": _by_month(approvals, "Approvals", months, latest * ("approval_rate" in kinds)),
        "costs": _by_month(costs, "Expected and realised cost", months, with_defaults)
        if any(each.resolved for each in months)
        else None,
        "drift": _by_month(drift, "Drift", months, latest * ("drift" in kinds)),
    }


def main_drift(month: Month) -> Drift:
    """That of the version which made most of the month's decisions."""
    return max(month.drift, key=lambda each: each.rows)


def _by_month(
    draw: Callable[[Axes], None], title: str, months: Sequence[Month], alerted: Collection[str]
) -> Markup:
    def with_months(axes: Axes) -> None:
        draw(axes)
        shaded = [place for place, each in enumerate(months) if each.month in alerted]
        for place in shaded:
            label = "Alert" if place == shaded[0] else None
            axes.axvspan(place - 0.5, place + 0.5, color="#fbe3e1", zorder=0, label=label)
        axes.set_xticks(range(len(months)), [each.month for each in months], fontsize=8)
        axes.set_xlim(-0.6, max(len(months), 6) - 0.4)

    return svg(with_months, f"{title} by month, as in the table", SIZE)
