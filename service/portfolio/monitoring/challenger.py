"""The challenger against the champion, on the applications that were split between them."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Select, func, select

from service.decisions.store import FINAL_DECISION
from service.models.challenges import challenge_history
from service.models.schemas import Challenge
from service.models.versions import list_activations
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.paging import every
from service.platform.db.tables import decisions
from service.portfolio.loans import BY_APPLICATION, ended_loans, expected_profit
from service.portfolio.monitoring.schemas import Comparison, Measured, Measures, Side
from service.training.evaluation.intervals import (
    Estimate,
    difference,
    mean_with_interval,
    share_with_interval,
)

# The normal interval of a mean of money is far too narrow on fewer rows.
MIN_ROWS_FOR_MONEY = 30
NOTES = [
    "Each version's expected profit rests on its own probabilities, so only outcomes can settle "
    "which is right. Profit per loan leaves out how many loans each version grants.",
    "If the versions have different cost formulas or estimates, their money differs for that "
    "reason too. Loans with a realised profit are free of that.",
]
SHARE_CHANGED = (
    "The share changed during this period. If the applicants changed too, the two sides differ "
    "for that reason as well."
)
CHAMPION_CHANGED = (
    "The live version changed during this period. The champion's side counts them all."
)

Estimates = dict[str, Estimate | None]


class _Period(NamedTuple):
    """An unbroken run of one version as the challenger."""

    version: int
    since: datetime
    # None while it goes on.
    until: datetime | None
    share_changed: bool


def compare_challenger(connection: Connection, model: str) -> Comparison | None:
    """Compare the sides of the latest challenge. It may have ended, since outcomes come later."""
    history = challenge_history(connection, model)
    if not history:
        return None
    period = _latest_period(history)
    champion_version, live_since = _champion(connection, model, period)
    split = (decisions.c.model == model) & (decisions.c.created_at >= period.since)
    split &= json_or_null(connection, decisions.c.reply)["split"].as_boolean()
    by_champion = split & (decisions.c.version != period.version)
    by_challenger = split & (decisions.c.version == period.version)
    champion, of_champion = _side(connection, champion_version, by_champion)
    challenger, of_challenger = _side(connection, period.version, by_challenger)
    notes = list(NOTES)
    if period.share_changed:
        notes.append(SHARE_CHANGED)
    if live_since > period.since:
        notes.append(CHAMPION_CHANGED)
    return Comparison(
        since=period.since,
        until=period.until,
        champion=champion,
        challenger=challenger,
        difference=Measures(**_shown(_differences(of_challenger, of_champion))),
        notes=notes,
    )


def _latest_period(history: list[Challenge]) -> _Period:
    last = history[-1]
    has_ended = not last.share
    latest_first = reversed(history[:-1] if has_ended else history)
    run = list(takewhile(lambda step: step.share and step.version == last.version, latest_first))
    until = last.created_at if has_ended else None
    return _Period(last.version, run[-1].created_at, until, share_changed=len(run) > 1)


def _champion(connection: Connection, model: str, period: _Period) -> tuple[int, datetime]:
    """The last version that was live against the challenger, and when it went live."""
    activations = [
        activation
        for activation in every(partial(list_activations, connection, model))
        if activation.version != period.version
        and (period.until is None or activation.activated_at <= period.until)
    ]
    return activations[-1].version, activations[-1].activated_at


def _side(
    connection: Connection, version: int, chosen: ColumnElement[bool]
) -> tuple[Side, Estimates]:
    """One side's figures. An application id counts once, with its latest decision."""
    latest = select(func.max(decisions.c.id)).where(chosen).group_by(decisions.c.application_id)
    approved, referred, expected = _actions(connection, latest)
    bad, profits = _outcomes(connection, latest.where(FINAL_DECISION == "approve"))
    estimates = {
        "approval_rate": _if_enough(share_with_interval, approved, 1),
        "referral_rate": _if_enough(share_with_interval, referred, 1),
        "expected_profit": _if_enough(mean_with_interval, approved * expected, MIN_ROWS_FOR_MONEY),
        "bad_rate": _if_enough(share_with_interval, bad, 1),
        "profit": _if_enough(mean_with_interval, profits, MIN_ROWS_FOR_MONEY),
    }
    side = Side(version=version, applications=len(approved), resolved=len(bad), **_shown(estimates))
    return side, estimates


def _actions(connection: Connection, row_ids: Select) -> NDArray:
    """Three arrays: whether each decision approves, whether it refers, and its expected profit."""
    action = decisions.c.decision
    query = select(action == "approve", action == "refer", expected_profit())
    rows = connection.execute(query.where(decisions.c.id.in_(row_ids.correlate(None))))
    figures = np.array(list(map(tuple, rows)), float).reshape(-1, 3)
    is_damaged = np.isnan(figures).any(axis=1)
    return figures[~is_damaged].T


def _outcomes(connection: Connection, row_ids: Select) -> NDArray:
    """Two arrays, for those of these approvals that have ended: whether bad, and the profit."""
    chosen = decisions.c.id.in_(row_ids.correlate(None))
    # By application, since a later call that named a version may have taken the outcome.
    loans = ended_loans(connection, chosen, matched=BY_APPLICATION)
    return (
        np.array([(loan.outcome == "bad", loan.profit) for loan in loans], float).reshape(-1, 2).T
    )


def _if_enough(
    estimate: Callable[[NDArray], Estimate], values: NDArray, min_rows: int
) -> Estimate | None:
    return estimate(values) if len(values) >= min_rows else None


def _differences(estimates: Estimates, baselines: Estimates) -> Estimates:
    differences = {}
    for name, estimate in estimates.items():
        baseline = baselines[name]
        differences[name] = difference(estimate, baseline) if estimate and baseline else None
    return differences


def _shown(estimates: Estimates) -> dict[str, Measured | None]:
    shown: dict[str, Measured | None] = dict.fromkeys(estimates)
    for name, estimate in estimates.items():
        if estimate:
            shown[name] = Measured(value=estimate.value, interval=(estimate.low, estimate.high))
    return shown
