"""Keeping single applicants out of what a back-test shows to a key that may not read its rows.

It works on a result's stored form, so it holds for those of earlier releases too.
"""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import MIN_ROWS_TO_NAME
from service.core.callers import READ_DATA, READ_DECISIONS, Caller, Scope
from service.core.notices import Notice, as_warnings, notice
from service.models.upgrade import upgrade_backtest
from service.platform.jobs.schemas import Job

SWAP_SUMS = ("amount", "gain", "loss", "realised_profit")
PROFITS = ("expected_profit", "profit", "realised_profit")
# How earlier releases named an application that was left out.
REFUSES = " refuses "

StoredFigures = dict[str, Any]


def scopes_to_read_rows(dataset: str | None) -> tuple[Scope, ...]:
    """The rows that were tested: those of a data set, or else stored decisions."""
    return READ_DATA if dataset else READ_DECISIONS


def as_seen_by(job: Job, caller: Caller | None) -> Job:
    """The job, without small sums and application ids unless the caller may read its rows."""
    if job.kind != "backtest" or (caller and caller.may(*scopes_to_read_rows(job.dataset))):
        return job
    if job.result:
        result = without_small_sums(job.result)
        result = _with_notices(result, list(map(_without_id, _notices_of(result))))
        return job.model_copy(update={"result": result})
    notices = list(map(_without_id, job.notices))
    error = job.error and " ".join(found.text for found in notices)
    return job.model_copy(update={"error": error, "notices": notices})


def without_small_sums(stored: StoredFigures) -> StoredFigures:
    """A copy, in which each sum of money over fewer than five applications is null."""
    whole = upgrade_backtest(stored)
    result = deepcopy(whole)
    for figures in (result, *result["groups"]):
        _withhold_small_sums(figures)
    for feature in {group["feature"] for group in result["groups"]}:
        _withhold_remainders([group for group in result["groups"] if group["feature"] == feature])
    if result == whole:
        return result
    return _with_notices(result, [notice("sums_withheld"), *_notices_of(result)])


def rows_told_of(weights: NDArray, summed_apart: Iterable[NDArray] = ()) -> int:
    """How many rows a weighted sum tells of, once a reader has subtracted the sums that are shown.

    `summed_apart` has a mask for each set of rows whose plain sum is in the result too.
    """
    remaining = weights.copy()
    for rows in summed_apart:
        if rows.sum() >= MIN_ROWS_TO_NAME:
            values, counts = np.unique(weights[rows], return_counts=True)
            remaining[rows] -= values[counts.argmax()]
    return int(np.count_nonzero(remaining))


def _is_few(rows: int) -> bool:
    return 0 < rows < MIN_ROWS_TO_NAME


def _withhold_small_sums(figures: StoredFigures) -> None:
    for swap in figures["swap_set"]:
        _withhold_swap_sums([swap])
    for kind in PROFITS:
        if _has_few_rows(figures, kind):
            _withhold_profits(figures, kind)


def _withhold_swap_sums(swaps: list[StoredFigures]) -> None:
    """Withhold the sums of all these swaps, if those with few rows have few even together."""
    has_few_rows = _few_in_all(swap["rows"] for swap in swaps)
    has_few_amounts = _few_in_all(swap["with_amount"] or 0 for swap in swaps)
    has_few_profits = _few_in_all(swap["with_realised_profit"] or 0 for swap in swaps)
    for swap in swaps:
        if has_few_rows:
            swap |= dict.fromkeys(SWAP_SUMS)
        if has_few_amounts:
            swap["amount"] = None
        if has_few_profits:
            swap["realised_profit"] = None


def _has_few_rows(figures: StoredFigures, kind: str) -> bool:
    return any(map(_is_few, _rows_behind(figures, kind)))


def _rows_behind(figures: StoredFigures, kind: str) -> list[int]:
    """Counts of the rows behind this kind of profit. Earlier releases have only the first."""
    if kind == "expected_profit":
        by_actions = _rows_behind_expected_profits(figures)
    else:
        by_actions = _rows_behind_profits(figures)
    return [by_actions, *figures["rows_behind"].get(kind, ())]


def _rows_behind_expected_profits(figures: StoredFigures) -> int:
    """The fewest rows behind a version's expected profit, or behind the difference of the two."""
    swapped = sum(swap["rows"] for swap in figures["swap_set"])
    not_declined = [
        round(figures["rows"] * (version["approval_rate"] + version["referral_rate"]))
        for version in figures["versions"]
    ]
    return min(filter(None, [swapped, *not_declined]), default=0)


def _rows_behind_profits(figures: StoredFigures) -> int:
    if not figures["with_outcome"]:
        return 0
    swapped = sum(swap["with_outcome"] for swap in figures["swap_set"])
    counts = [swapped, figures["with_outcome"], _rows_behind_expected_profits(figures)]
    return min(filter(None, counts))


def _withhold_profits(figures: StoredFigures, kind: str) -> None:
    figures[f"{kind}_change"] = None
    for version in figures["versions"]:
        version[kind] = None


def _withhold_remainders(groups: list[StoredFigures]) -> None:
    """Complementary suppression, for one feature's groups.

    Otherwise the total less the other groups would give a withheld sum back.
    """
    by_actions = defaultdict(list)
    for group in groups:
        for swap in group["swap_set"]:
            by_actions[swap["first"], swap["second"]].append(swap)
    for swaps in by_actions.values():
        _withhold_swap_sums(swaps)
    for kind in PROFITS:
        withheld = [_rows_behind(group, kind) for group in groups if _has_few_rows(group, kind)]
        if any(_is_few(sum(counts)) for counts in zip(*withheld, strict=True)):
            for group in groups:
                _withhold_profits(group, kind)


def _few_in_all(rows_by_group: Iterable[int]) -> bool:
    """Whether the groups with few rows have few even together."""
    return _is_few(sum(filter(_is_few, rows_by_group)))


def _notices_of(result: StoredFigures) -> list[Notice]:
    return [Notice(**fields) for fields in result["notices"]]


def _with_notices(result: StoredFigures, notices: list[Notice]) -> StoredFigures:
    both = as_warnings(dict.fromkeys(notices))
    return result | {"notes": both["warnings"], "notices": both["notices"]}


def _without_id(found: Notice) -> Notice:
    if found.code == "applications_skipped":
        withheld = notice("application_refused.withheld").to_stored()
        return found.with_parameters(found.parameters | {"first": withheld})
    if found.template is None and REFUSES in found.text:
        return notice("application_refused.withheld")
    return found
