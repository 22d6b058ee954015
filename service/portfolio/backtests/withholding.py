"""Keeping single applicants out of what a back-test shows to a key that may not read its rows.

It works on a result's stored form, so it holds for those of earlier releases too.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from cssvm.scoring import MIN_ROWS_TO_NAME
from service.core.callers import READ_DATA, READ_DECISIONS, Caller, Scope
from service.core.notices import Notice, as_warnings, notice, notice_from_stored
from service.core.ranges import rounded_range
from service.platform.jobs.schemas import Job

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
        result = _with_notices(result, list(map(_without_id, _notices_of(result))))
        return job.model_copy(update={"result": result})
    notices = list(map(_without_id, job.notices))
    error = job.error and " ".join(found.text for found in notices)
    return job.model_copy(update={"error": error, "notices": notices})


def without_small_sums(stored: Figures) -> Figures:
    """A copy, in which each sum of money over fewer than five applications is null."""
    whole = stored if "notices" in stored else _with_rounded_ranges(stored)
    result = deepcopy(whole)
    for figures in (result, *result["groups"]):
        _withhold_small_sums(figures)
    for feature in {group["feature"] for group in result["groups"]}:
        _withhold_remainders([group for group in result["groups"] if group["feature"] == feature])
    if result == whole:
        return result
    return _with_notices(result, [notice("sums_withheld"), *_notices_of(result)])


def _with_rounded_ranges(result: Figures) -> Figures:
    """An earlier release ended its groups' ranges at applicants' own values."""
    groups = [group | {"group": rounded_range(group["group"])} for group in result["groups"]]
    return result | {"groups": groups}


def _is_few(rows: int) -> bool:
    return 0 < rows < MIN_ROWS_TO_NAME


def _withhold_small_sums(figures: Figures) -> None:
    for swap in figures["swap_set"]:
        if _is_few(swap["rows"]):
            swap |= dict.fromkeys(SWAP_SUMS)
        if _is_few(swap.get("with_amount") or 0):
            swap["amount"] = None
    if _is_few(_rows_behind_expected_profits(figures)):
        _withhold_expected_profits(figures)
    if _is_few(_rows_behind_profits(figures)):
        _withhold_profits(figures)


def _rows_behind_expected_profits(figures: Figures) -> int:
    """The fewest that one of these sums, or the difference of two versions' sums, tells of."""
    swapped = sum(swap["rows"] for swap in figures["swap_set"])
    not_declined = [
        round(figures["rows"] * (version["approval_rate"] + version["referral_rate"]))
        for version in figures["versions"]
    ]
    return min(filter(None, [swapped, *not_declined]), default=0)


def _rows_behind_profits(figures: Figures) -> int:
    if not figures["with_outcome"]:
        return 0
    swapped = sum(swap["with_outcome"] for swap in figures["swap_set"])
    counts = [swapped, figures["with_outcome"], _rows_behind_expected_profits(figures)]
    return min(filter(None, counts))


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
    by_kind = defaultdict(list)
    for group in groups:
        for swap in group["swap_set"]:
            by_kind[swap["first"], swap["second"]].append(swap)
    for swaps in by_kind.values():
        if _few_in_all(swap["rows"] for swap in swaps):
            for swap in swaps:
                swap |= dict.fromkeys(SWAP_SUMS)
        if _few_in_all(swap.get("with_amount") or 0 for swap in swaps):
            for swap in swaps:
                swap["amount"] = None
    if _few_in_all(map(_rows_behind_expected_profits, groups)):
        for group in groups:
            _withhold_expected_profits(group)
    if _few_in_all(map(_rows_behind_profits, groups)):
        for group in groups:
            _withhold_profits(group)


def _few_in_all(rows_by_group: Iterable[int]) -> bool:
    """Whether the groups with few rows have few even together."""
    return _is_few(sum(filter(_is_few, rows_by_group)))


def _notices_of(result: Figures) -> list[Notice]:
    return list(map(notice_from_stored, result.get("notices") or result["notes"]))


def _with_notices(result: Figures, notices: list[Notice]) -> Figures:
    both = as_warnings(dict.fromkeys(notices))
    return result | {"notes": both["warnings"], "notices": both["notices"]}


def _without_id(found: Notice) -> Notice:
    if found.code == "applications_skipped":
        withheld = notice("application_refused.withheld").to_stored()
        return found.with_parameters(found.parameters | {"first": withheld})
    if found.template is None and REFUSES in found.text:
        return notice("application_refused.withheld")
    return found
