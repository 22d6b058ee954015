"""The challenger against the champion, on the applications that were split between them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, select

from cssvm.limits import POSITIVE, REFER, Referral
from service.core.errors import NotFound
from service.core.overlay import ACTION_CODES
from service.decisions.loan_timing import NEARLY_ALL_ENDED
from service.decisions.loans import (
    IS_NOT_TAKEN_UP,
    IS_REPORTED,
    ended_loans,
    gain_and_loss,
    granting_or_latest,
    was_split,
)
from service.decisions.store import FINAL_DECISION
from service.models.challenges import challenge_periods
from service.models.schemas import ChallengePeriod
from service.models.versions import find_model, list_activations, stored_record
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.paging import every
from service.platform.db.tables import decisions
from service.portfolio.monitoring.schemas import Comparison, Measured, Measures, Side
from service.training.evaluation.actions import Actions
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
    "The live version changed during this period. The champion's side counts all that decided."
)
COIN_TOSS = (
    "Some referrals still wait, and their version states no reviewer's accuracy. Each counts as a "
    "coin toss until its review. The interval of the expected profit allows for reviewers who "
    "approve all of them, or none."
)
MANY_OPEN = (
    "The bad rate and the profit per loan follow once nine tenths of the loans have ended. "
    "Defaults end sooner than repayments, so the first loans to end are not typical."
)
DECIDED = pl.Schema(
    dict.fromkeys(("id", "version"), pl.Int64)
    | dict.fromkeys(("action", "final_action"), pl.String)
    | dict.fromkeys(("probability_bad", "gain", "loss"), pl.Float64)
    | dict.fromkeys(("not_taken_up", "is_reported"), pl.Boolean)
)
ENDED = pl.Schema({"id": pl.Int64(), "bad": pl.Boolean(), "loan_profit": pl.Float64()})

Estimates = dict[str, Estimate | None]


def read_comparison(context: Context, model: str, number: int) -> Comparison:
    return compare_challenge(context.database, model, number)


def compare_challenge(database: Database, model: str, number: int) -> Comparison:
    with database.snapshot() as connection:
        find_model(connection, model)
        periods = challenge_periods(connection, model)
        if not 1 <= number <= len(periods):
            raise NotFound(f"{model!r} has no challenge {number}; it has had {len(periods)}.")
        return _compare(connection, model, periods, number)


def compare_latest(connection: Connection, model: str) -> Comparison | None:
    """The latest challenge may have ended, since outcomes come later."""
    periods = challenge_periods(connection, model)
    return _compare(connection, model, periods, len(periods)) if periods else None


def _compare(
    connection: Connection, model: str, periods: list[ChallengePeriod], number: int
) -> Comparison:
    period = periods[number - 1]
    live = _live_versions(connection, model, period)
    versions = {*live, period.version}
    split = (decisions.c.model == model) & (decisions.c.created_at >= period.since)
    # Not `until`, since a decision that was under way then is stored a moment later.
    if number < len(periods):
        split &= decisions.c.created_at < periods[number].since
    split &= decisions.c.version.in_(versions) & was_split(connection)

    rows = _applications(connection, split)
    priced = pl.concat(
        _with_money(rows.filter(version=version), _referral(connection, model, version))
        for version in versions
    ).sort("id")
    is_challengers = pl.col("version") == period.version
    # Only shown while the champion has decided nothing.
    idle_champion = live[0] if period.until else live[-1]
    champion, of_champion = _side(priced.filter(~is_challengers), idle_champion)
    challenger, of_challenger = _side(priced.filter(is_challengers), period.version)

    notes = list(NOTES)
    if priced["tossed"].any():
        notes.append(COIN_TOSS)
    if len(period.shares) > 1:
        notes.append(SHARE_CHANGED)
    if len(champion.versions) > 1:
        notes.append(CHAMPION_CHANGED)
    comparison = Comparison(
        number=number,
        since=period.since,
        until=period.until,
        champion=champion,
        challenger=challenger,
        difference=Measures(**_shown(_differences(of_challenger, of_champion))),
        notes=notes,
    )
    if not comparison.is_mature:
        comparison.notes.insert(0, MANY_OPEN)
    return comparison


def _live_versions(connection: Connection, model: str, period: ChallengePeriod) -> list[int]:
    """The version that was live at the start, and those that were made live up to the end."""
    live: list[int] = []
    for activation in every(partial(list_activations, connection, model)):
        if activation.activated_at <= period.since or not live:
            live = [activation.version]
        elif period.until is None or activation.activated_at <= period.until:
            live.append(activation.version)
    return live


def _referral(connection: Connection, model: str, version: int) -> Referral | None:
    """From the record, which outlives a retirement."""
    stated = stored_record(connection, model, version)["policy"].get("referral")
    return Referral(**stated) if stated else None


def _applications(connection: Connection, chosen: ColumnElement[bool]) -> pl.DataFrame:
    """One decision for each application id, with the outcome of the loan that it granted."""
    query = select(
        *decisions.c["id", "version", "decision"],
        FINAL_DECISION,
        decisions.c.probability_bad,
        *gain_and_loss(),
        IS_NOT_TAKEN_UP,
        IS_REPORTED,
    )
    query = query.where(decisions.c.id.in_(granting_or_latest(chosen).correlate(None)))
    decided = pl.DataFrame(list(map(tuple, connection.execute(query))), DECIDED, orient="row")
    as_codes = pl.col("action", "final_action").replace_strict(ACTION_CODES, default=None)
    undamaged = decided.with_columns(as_codes).drop_nulls()
    # An offer that was not taken up is still a decision, but has no money at stake.
    undamaged = undamaged.with_columns(pl.col("gain", "loss") * ~pl.col("not_taken_up"))
    loans = [
        (loan.row_id, loan.outcome == "bad", loan.profit)
        for loan in ended_loans(connection, chosen)
    ]
    return undamaged.join(pl.DataFrame(loans, ENDED, orient="row"), on="id", how="left")


def _with_money(rows: pl.DataFrame, referral: Referral | None) -> pl.DataFrame:
    """One version's rows, with what each is expected to earn, and what an ended loan did earn."""
    stakes = rows["gain", "loss", "probability_bad"].to_numpy().T
    final_codes = rows["final_action"].to_numpy()
    actions = Actions(rows["action"].to_numpy(), referral or Referral(), final_codes)
    is_good = (~rows["bad"]).fill_null(False).to_numpy()
    is_toss = (final_codes == REFER) & (referral is None)
    return rows.with_columns(
        expected_profit=actions.expected_profits(*stakes),
        profit=actions.earned(rows["loan_profit"].to_numpy(), is_good),
        tossed=is_toss,
    )


def _side(rows: pl.DataFrame, idle_version: int) -> tuple[Side, Estimates]:
    """One side's figures, from its rows in the order of the log."""
    actions = rows["action"].to_numpy()
    is_open = (pl.col("final_action") == POSITIVE) & ~pl.col("is_reported")
    has_defaulted = rows.filter(is_open | pl.col("bad").is_not_null())["bad"].fill_null(False)
    ended = rows.drop_nulls("bad")
    # Defaults end sooner than repayments, so the first loans to end are not typical.
    loans = ended if len(ended) >= NEARLY_ALL_ENDED * len(has_defaulted) else ended.clear()
    estimates = {
        "approval_rate": _if_enough(share_with_interval, actions == POSITIVE, 1),
        "referral_rate": _if_enough(share_with_interval, actions == REFER, 1),
        "expected_profit": _expected_profit(rows),
        "defaulted_so_far": _if_enough(share_with_interval, has_defaulted.to_numpy(), 1),
        "bad_rate": _if_enough(share_with_interval, loans["bad"].to_numpy(), 1),
        "profit": _if_enough(mean_with_interval, loans["profit"].to_numpy(), MIN_ROWS_FOR_MONEY),
    }
    side = Side(
        version=rows["version"][-1] if len(rows) else idle_version,
        versions=rows["version"].unique(maintain_order=True).to_list(),
        applications=len(rows),
        open_referrals=len(rows.filter(final_action=REFER)),
        loans=len(has_defaulted),
        resolved=len(ended),
        **_shown(estimates),
    )
    return side, estimates


def _expected_profit(rows: pl.DataFrame) -> Estimate | None:
    """A coin toss is no knowledge of the reviewers, so it must not make a difference look real."""
    if len(rows) < MIN_ROWS_FOR_MONEY:
        return None
    profits = rows["expected_profit"].to_numpy()
    mean, low, high = mean_with_interval(profits)
    # A toss counts half of the loan's profit, so the review adds that much again or takes it away.
    undecided = abs(float(np.mean(profits * rows["tossed"].to_numpy())))
    return Estimate(mean, low - undecided, high + undecided)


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
