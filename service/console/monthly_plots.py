"""The plots of monitoring. The months of an alert's period are shaded."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from service.console.drawing import BLUE, GREY, ORANGE, as_shares, cached, svg
from service.console.plots import cost_bars
from service.platform.db.tables import now
from service.portfolio.monitoring.alert_tests import MIN_PSI
from service.portfolio.monitoring.alerts import PERIOD
from service.portfolio.monitoring.schemas import Alert, Drift, Month

MONTHS = 12
HEIGHT = 2.4
# More names of months would run into each other.
MAX_LABELS = 4


def plots(
    months: Sequence[Month], drifts: Mapping[str, Drift], alerts: Sequence[Alert]
) -> dict[str, Markup | None]:
    """Each shows the latest months that have something to show. `drifts` are by month."""
    recent = months[-MONTHS:]
    mature = [month for month in months if month.is_mature][-MONTHS:]
    approvals = partial(_draw_approvals, months=recent)
    costs = partial(_draw_costs, months=mature)
    drift = partial(_draw_drift, drifts=list(drifts.values()))
    moment = now()
    return {
        "approvals": _by_month(
            approvals, "Approvals", _names(recent), alerted_months(alerts, "approval_rate", moment)
        ),
        "costs": _by_month(costs, "Expected and realised cost", _names(mature), ()),
        "drift": _by_month(drift, "Drift", list(drifts), alerted_months(alerts, "drift", moment)),
    }


def alerted_months(alerts: Sequence[Alert], kind: str, moment: datetime) -> set[str]:
    """The months from which the decisions behind an alert of this kind come."""
    if not any(alert.kind == kind for alert in alerts):
        return set()
    return {f"{moment - timedelta(days):%Y-%m}" for days in range(PERIOD.days + 1)}


def _names(months: Sequence[Month]) -> list[str]:
    return [month.month for month in months]


def _draw_approvals(axes: Axes, months: Sequence[Month]) -> None:
    axes.plot(_column(months, "approval_rate"), "o-", color=BLUE, label="Approved", clip_on=False)
    axes.plot(_column(months, "referral_rate"), "s--", color=GREY, label="Referred", clip_on=False)
    axes.set(ylim=(0, 1), ylabel="Of all decisions")
    as_shares(axes.yaxis)


def _draw_costs(axes: Axes, months: Sequence[Month]) -> None:
    places = np.arange(len(months))
    cost_bars(axes, places, _column(months, "expected_cost"), _column(months, "realised_cost"))


def _draw_drift(axes: Axes, drifts: Sequence[Drift]) -> None:
    scores = np.array([drift.score for drift in drifts], float)
    largest = np.array([max((drift.features or {}).values(), default=np.nan) for drift in drifts])
    axes.plot(scores, "o-", color=BLUE, label="The score")
    axes.plot(largest, "s--", color=GREY, label="Most moved feature")
    axes.axhline(MIN_PSI, color=ORANGE, linestyle=":", label=f"Stable below {MIN_PSI}")
    axes.set(ylim=(0, None), ylabel="PSI")


def _column(months: Sequence[Month], name: str) -> np.ndarray:
    return np.array([getattr(month, name) for month in months], float)


@cached
def _by_month(
    draw: Callable[[Axes], None], title: str, months: Sequence[str], alerted: Collection[str]
) -> Markup | None:
    def with_months(axes: Axes) -> None:
        draw(axes)
        shaded = [place for place, month in enumerate(months) if month in alerted]
        for place in shaded:
            label = f"Alert, last {PERIOD.days} days" if place == shaded[0] else None
            axes.axvspan(place - 0.5, place + 0.5, color="#fbe3e1", zorder=0, label=label)
        step = math.ceil(len(months) / MAX_LABELS)
        labelled = range(len(months) - 1, -1, -step)
        axes.set_xticks(labelled, [months[place] for place in labelled])
        axes.set_xlim(-0.6, max(len(months), MAX_LABELS) - 0.4)

    return svg(with_months, f"{title} by month, as in the table", HEIGHT) if months else None
