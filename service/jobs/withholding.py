"""Keeping single applicants out of what a back-test shows to a key that may not read its rows.

It works on a result's stored form, so it holds for those of earlier releases too.
"""

from collections import Counter
from copy import deepcopy
from typing import Any

from cssvm.scoring import MIN_ROWS_TO_NAME
from service.access.keys import READ_DATA, READ_DECISIONS, Caller, Scope
from service.domain.notices import Notice, as_warnings, notice, notice_from_stored
from service.domain.ranges import rounded_range
from service.jobs.schemas import Job

SWAP_SUMS = ("amount", "gain", "loss")
# How earlier releases named an application that was left out.
REFUSES = " refuses "

Figures = dict[str, Any]


def scopes_to_read_rows(dataset: str | None) -> tuple[Scope, ...]:
    """The rows that were tested: those of a data set, or else stored decisions."""
    return READ_DATA if dataset else READ_DECISIONS


def as_seen_by(job: Job, caller: Caller | None) -> Job:
    if job.kind != "backtest" or (caller and caller.may(*scopes_to_read_rows(job.dataset))):
        return job
    if job.result:
        result = without_small_sums(job.result)
        for group in result["groups"]:
            group["group"] = rounded_range(group["group"])
        result = _with_notices(result, list(map(_naming_nobody, _notices_of(result))))
        return job.model_copy(update={"result": result})
    notices = list(map(_naming_nobody, job.notices))
    error = job.error and " ".join(found.text for found in notices)
    return job.model_copy(update={"error": error, "notices": notices})


def without_small_sums(stored: Figures) -> Figures:
    """A copy, in which each sum of money over fewer than five applications is null."""
    result = deepcopy(stored)
    for figures in (result, *result["groups"]):
        _withhold_small_sums(figures)
    for feature in {group["feature"] for group in result["groups"]}:
        _withhold_remainders([group for group in result["groups"] if group["feature"] == feature])
    if result == stored:
        return result
    return _with_notices(result, [*_notices_of(result), notice("sums_withheld")])


def _is_few(rows: int) -> bool:
    return 0 < rows < MIN_ROWS_TO_NAME


def _withhold_small_sums(figures: Figures) -> None:
    for swap in figures["swap_set"]:
        if _is_few(swap["rows"]):
            swap |= dict.fromkeys(SWAP_SUMS)
    # The versions' sums differ by those of the applications that swap.
    swapped = sum(swap["rows"] for swap in figures["swap_set"])
    swapped_and_ended = sum(swap["with_outcome"] for swap in figures["swap_set"])
    not_declined = [
        round(figures["rows"] * (version["approval_rate"] + version["referral_rate"]))
        for version in figures["versions"]
    ]
    hides_expected = any(map(_is_few, [swapped, *not_declined]))
    if hides_expected:
        _withhold_expected_profits(figures)
    if hides_expected or _is_few(swapped_and_ended) or _is_few(figures["with_outcome"]):
        _withhold_profits(figures)


def _withhold_expected_profits(figures: Figures) -> None:
    figures["expected_profit_change"] = None
    for version in figures["versions"]:
        version["expected_profit"] = None


def _withhold_profits(figures: Figures) -> None:
    figures["profit_change"] = None
    for version in figures["versions"]:
        version |= {"profit": None, "realised_profit": None}


def _withhold_remainders(groups: list[Figures]) -> None:
    """Of one feature's groups. The total less the other groups would give a withheld sum back."""
    swaps = [swap for group in groups for swap in group["swap_set"]]
    withheld = Counter[tuple[str, str]]()
    for swap in swaps:
        if swap["gain"] is None:
            withheld[swap["first"], swap["second"]] += swap["rows"]
    for swap in swaps:
        if _is_few(withheld[swap["first"], swap["second"]]):
            swap |= dict.fromkeys(SWAP_SUMS)
    without_expected = [group for group in groups if group["expected_profit_change"] is None]
    if len(without_expected) == 1:
        for group in groups:
            _withhold_expected_profits(group)
    without_profit = [g for g in groups if g["with_outcome"] and g["profit_change"] is None]
    if len(without_profit) == 1:
        for group in groups:
            _withhold_profits(group)


def _notices_of(result: Figures) -> list[Notice]:
    return list(map(notice_from_stored, result.get("notices") or result["notes"]))


def _with_notices(result: Figures, notices: list[Notice]) -> Figures:
    both = as_warnings(dict.fromkeys(notices))
    return result | {"notes": both["warnings"], "notices": both["notices"]}


def _naming_nobody(found: Notice) -> Notice:
    if found.code == "applications_skipped":
        withheld = notice("application_refused.withheld").to_stored()
        return found.with_parameters(found.parameters | {"first": withheld})
    if found.template is None and REFUSES in found.text:
        return notice("application_refused.withheld")
    return found
