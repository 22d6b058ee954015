"""What the reader of a back-test must know in order not to be misled."""

from cssvm.limits import POSITIVE, REFER
from service.core.notices import Notice, notice
from service.portfolio.backtests.figures import Decided


def notes(first: Decided, second: Decided, of_decisions: bool) -> list[Notice]:
    both = {each.version: each for each in (first, second)}.values()
    found = [
        notice("in_training", count=seen, rows=len(each.rows), version=each.version)
        for each in both
        if (seen := each.rows["in_training"].sum())
    ]
    found.append(notice("only_granted"))
    swapped_in = (first.rows["action"] != POSITIVE) & (second.rows["action"] == POSITIVE)
    if unknown := (swapped_in & first.rows["good"].is_null()).sum():
        found.append(notice("swapped_in_unknown", count=unknown, version=second.version))
    found += [
        notice("referral_price", version=each.version, **vars(each.referral))
        for each in both
        if (each.rows["action"] == REFER).any()
    ]
    found += filter(None, map(_unknown_rules, both))
    if not first.rows["gain", "loss"].equals(second.rows["gain", "loss"]):
        found.append(notice("costs_differ"))
    if of_decisions:
        found.append(notice("ids_count_once"))
    return found


def first_refusal(first: Decided, second: Decided) -> Notice:
    """For versions of which at least one refuses an application."""
    decided = first if first.rows["refused"].count() else second
    row = decided.rows.drop_nulls("refused").row(0, named=True)
    return notice(
        "application_refused",
        version=decided.version,
        application_id=row["application_id"],
        cause=row["refused"],
    )


def _unknown_rules(decided: Decided) -> Notice | None:
    rows = decided.rows.drop_nulls("unknown_rule")
    if rows.is_empty():
        return None
    name, cause = rows.select("unknown_rule", "unknown_cause").row(0)
    return notice(
        "rule_unknown.backtest", name, count=len(rows), version=decided.version, cause=cause
    )
