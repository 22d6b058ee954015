"""What the reader of a back-test must know in order not to be misled."""

import polars as pl

from cssvm.limits import POSITIVE, REFER
from service.backtests.figures import Decided

ONLY_GRANTED = (
    "Declined applicants have no outcome. Profit and bad rates are of granted loans only, so they "
    "say nothing of applicants whom the lender declined."
)
OTHER_COSTS = (
    "The versions give some applications different gains or losses, by formula or by estimate. "
    "Each one's profits are at its own. The change in profit takes the second's for both, so that "
    "it comes from the decisions alone."
)


def notes(first: Decided, second: Decided, refusals: pl.Series, of_decisions: bool) -> list[str]:
    both = {each.version: each for each in (first, second)}.values()
    found = [
        f"{seen:,} of the {len(each.rows):,} rows were in the training of version {each.version}. "
        "It does better on those than it will on new applicants."
        for each in both
        if (seen := each.rows["in_training"].sum())
    ]
    found.append(ONLY_GRANTED)
    swapped_in = (first.rows["action"] != POSITIVE) & (second.rows["action"] == POSITIVE)
    if unknown := (swapped_in & first.rows["good"].is_null()).sum():
        found.append(
            f"{unknown:,} applications that only version {second.version} approves have no "
            "outcome. Only the expected profit counts them."
        )
    found += [
        f"A referral by version {each.version} counts at a fee of {each.referral.fee:g}, with a "
        f"reviewer who is right {each.referral.accuracy:.0%} of the time."
        for each in both
        if (each.rows["action"] == REFER).any()
    ]
    found += [
        f"For {len(whys):,} applications, a rule of version {each.version} could not be "
        f"applied, and so counted as false. The first was {whys[0]}."
        for each in both
        if len(whys := each.rows["unknown"].drop_nulls())
    ]
    if not first.rows["gain", "loss"].equals(second.rows["gain", "loss"]):
        found.append(OTHER_COSTS)
    if of_decisions:
        found.append("An application id that was decided several times counts once.")
    if len(refusals):
        found.append(f"Applications left out: {len(refusals):,}. {refusals[0]}")
    return found
