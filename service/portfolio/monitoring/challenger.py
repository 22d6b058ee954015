"""The challenger against the champion, on the applications that were split between them."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, func, select

from service.core.costs import COST_NAMES
from service.decisions.store import FINAL_DECISION, OUTCOME_COUNTS
from service.models.challenges import challenge_history
from service.models.versions import list_activations
from service.platform.db.damaged_rows import json_or_null
from service.platform.db.paging import every
from service.platform.db.tables import decisions, outcomes
from service.portfolio.monitoring.schemas import Comparison, Measured, Measures, Side
from service.portfolio.outcomes import costs_before_adjust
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


def compare_challenger(connection: Connection, model: str) -> Comparison | None:
    """The latest challenge, even if it has ended, since its outcomes come later."""
    if not (history := challenge_history(connection, model)):
        return None
    last = history[-1]
    until = None if last.share else history.pop().created_at
    run = list(takewhile(lambda each: each.share and each.version == last.version, history[::-1]))
    since, activations = run[-1].created_at, every(partial(list_activations, connection, model))
    live = [
        each
        for each in activations
        if each.version != last.version and (until is None or each.activated_at <= until)
    ]
    split = (decisions.c.model == model) & (decisions.c.created_at >= since)
    split &= json_or_null(connection, decisions.c.reply)["split"].as_boolean()
    theirs, one = _side(connection, live[-1].version, split & (decisions.c.version != last.version))
    its, other = _side(connection, last.version, split & (decisions.c.version == last.version))
    changes = {SHARE_CHANGED: len(run) > 1, CHAMPION_CHANGED: live[-1].activated_at > since}
    differences = {
        name: difference(own, base) if (own := other[name]) and (base := one[name]) else None
        for name in one
    }
    return Comparison(
        since=since,
        until=until,
        champion=theirs,
        challenger=its,
        difference=Measures(**_shown(differences)),
        notes=NOTES + [note for note, applies in changes.items() if applies],
    )


def _side(
    connection: Connection, version: int, chosen: ColumnElement[bool]
) -> tuple[Side, Estimates]:
    """An application id counts once, with its latest decision."""
    latest = select(func.max(decisions.c.id)).where(chosen).group_by(decisions.c.application_id)
    query = select(decisions.c.decision == "approve", decisions.c.decision == "refer", _expected())
    rows = connection.execute(query.where(decisions.c.id.in_(latest.correlate(None))))
    approved, referred, expected = np.array([*map(tuple, rows)], float).reshape(-1, 3).T
    ended = []
    # By id, since a later call that named a version may have taken the outcome.
    its_outcome = (outcomes.c.model == decisions.c.model) & (
        outcomes.c.application_id == decisions.c.application_id
    )
    granted = latest.where(FINAL_DECISION == "approve").correlate(None)
    loans = select(decisions.c.reply, *outcomes.c["outcome", "realised_profit"])
    loans = loans.join_from(decisions, outcomes, its_outcome & OUTCOME_COUNTS)
    for loan in connection.execute(loans.where(decisions.c.id.in_(granted))):
        costs, profit = costs_before_adjust(loan.reply), loan.realised_profit
        at_outcome = costs[f"decline_{loan.outcome}"] - costs[f"approve_{loan.outcome}"]
        ended.append((loan.outcome == "bad", at_outcome if profit is None else profit))
    bad, profits = np.array(ended, float).reshape(-1, 2).T
    estimates = {
        "approval_rate": _if_enough(share_with_interval, approved, 1),
        "referral_rate": _if_enough(share_with_interval, referred, 1),
        "expected_profit": _if_enough(mean_with_interval, approved * expected, MIN_ROWS_FOR_MONEY),
        "bad_rate": _if_enough(share_with_interval, bad, 1),
        "profit": _if_enough(mean_with_interval, profits, MIN_ROWS_FOR_MONEY),
    }
    side = Side(version=version, applications=len(approved), resolved=len(bad), **_shown(estimates))
    return side, estimates


def _expected() -> ColumnElement[float]:
    """What approving is expected to earn, compared with declining."""
    reply, risk = decisions.c.reply, decisions.c.probability_bad
    approve_good, approve_bad, decline_good, decline_bad = (
        func.coalesce(*(reply[key, name].as_float() for key in ("costs_before_adjust", "costs")))
        for name in COST_NAMES
    )
    return (1 - risk) * (decline_good - approve_good) + risk * (decline_bad - approve_bad)


def _if_enough(
    estimate: Callable[[NDArray], Estimate], values: NDArray, fewest: int
) -> Estimate | None:
    return estimate(values) if len(values) >= fewest else None


def _shown(estimates: Estimates) -> dict[str, Measured | None]:
    return {
        name: Measured(value=each.value, interval=(each.low, each.high)) if each else None
        for name, each in estimates.items()
    }
