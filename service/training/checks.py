"""Refusing data that a model cannot be trained on."""

import math
from collections.abc import Callable

import numpy as np
import scipy  # its submodules load on first use, and few requests need one
from numpy.typing import NDArray
from sqlalchemy import Connection

from cssvm.limits import TooFewRows, set_aside
from cssvm.tuned import counts_are_even
from service.core.errors import Fault, InvalidInput, invalid
from service.core.mentions import is_unmistakable_id, phrases
from service.core.notices import notice
from service.core.policy import NAMES_FROM_LIBRARY, Limits
from service.core.training_data import TrainingData
from service.data.application_ids import erased_ids_among, held_ids_among
from service.data.reading.summary import Summary
from service.training.book import Book
from service.training.derived import check_not_constant
from service.training.derived_directions import held_directions
from service.training.evaluation.leaks import GIVEAWAY_AUC, cost_aucs, leaking_features
from service.training.evaluation.splits import TEST_SHARE, Split, hold_out
from service.training.levels import Bins, check_levels
from service.training.policy_checks import check_policy
from service.training.schemas import TrainingOptions

MIN_ROWS_PER_CLASS = 10
# An amount was blanked if its share of zeros differs so much by outcome, with so small a p-value.
MIN_BLANKED = 0.4
MAX_BLANKED_BY_CHANCE = 1e-4

# Gives the book, with its features if passed True.
Reader = Callable[[bool], Book]


def check_trainable(
    read: Reader, options: TrainingOptions, summary: Summary, earlier_bins: Bins
) -> None:
    """These checks run before a job is queued. Outcomes, costs and dates nearly always suffice.

    `earlier_bins` are those of the table that the training is `like`.
    """
    book = read(False)
    data = book.endings
    _check_class_sizes(data)
    check_levels(book.loans, options.feature_types(summary.types), options, earlier_bins)
    check_not_constant(book.loans)
    held_directions(options.monotone or {}, book.loans)
    check_policy(book.loans, summary, options)
    _check_costs_are_estimates(data, read)
    _check_mistakes_cost_something(data)
    check_split(book, options)


def check_split(book: Book, options: TrainingOptions) -> None:
    """The job runs this again once it knows the model's own approvals, which takes longer."""
    split = hold_out(book, options.seed)
    if options.policy.limits and options.policy.guaranteed:
        _check_guarantee(book, split, options.policy.limits)


def _check_class_sizes(data: TrainingData) -> None:
    bad, good = np.bincount(data.good, minlength=2).tolist()
    if min(good, bad) < MIN_ROWS_PER_CLASS:
        raise InvalidInput(
            f"Training needs at least {MIN_ROWS_PER_CLASS} good and {MIN_ROWS_PER_CLASS} bad "
            f"applications, but there are {good:,} good and {bad:,} bad. Import more with outcomes."
        )


def _check_mistakes_cost_something(data: TrainingData) -> None:
    paid = data.own_costs > 0
    for outcome, members in (("good", data.good), ("bad", ~data.good)):
        count = (paid & members).sum()
        if count < MIN_ROWS_PER_CLASS:
            raise InvalidInput(
                f"Only {count} {outcome} applications would cost anything to decide wrongly; "
                f"training needs at least {MIN_ROWS_PER_CLASS}. Check their costs."
            )


def _check_costs_are_estimates(data: TrainingData, read: Reader) -> None:
    gains, losses = data.stakes().T
    blanked = {"gain": _is_blanked(gains, data.good), "loss": _is_blanked(losses, ~data.good)}
    leaking = [name for name, auc in cost_aucs(data).items() if auc >= GIVEAWAY_AUC]
    # The costs may only follow a feature that leaks. The record then blocks both instead.
    if leaking and leaking_features(read(True).endings):
        leaking = []
    for name in blanked:
        if blanked[name] or name in leaking:
            raise InvalidInput(
                f"The {name} gives the outcome away, so it cannot have been known when applying. "
                "Give estimates made at that time, or send realised money as `misclassification` "
                "(in a file, the column misclassification_cost)."
            )


def _is_blanked(amounts: NDArray, came_true: NDArray) -> bool:
    """Whether the amount is often zero where it did not come true, as a gain on bad loans."""
    zero_if_untrue = amounts[~came_true & ~np.isnan(amounts)] == 0
    zero_if_true = amounts[came_true] == 0
    if not len(zero_if_untrue) or zero_if_untrue.mean() - zero_if_true.mean() < MIN_BLANKED:
        return False
    counts = [np.bincount(is_zero, minlength=2) for is_zero in (zero_if_untrue, zero_if_true)]
    return scipy.stats.fisher_exact(counts).pvalue < MAX_BLANKED_BY_CHANCE


def _check_guarantee(book: Book, split: Split, limits: Limits) -> None:
    counted = book.may_guarantee
    data = book.loans.take(counted)
    if not counts_are_even(limits.for_library(), data.good, data.counts):
        raise InvalidInput(notice("conflicting_options.weights"))
    try:
        set_aside(data.good[~split.test[counted]], limits.for_library(), np.random.default_rng(0))
    except TooFewRows as short:
        name = NAMES_FROM_LIBRARY[short.name]
        kind, found = {
            "bad_approved": ("bad", int((~data.good).sum())),
            "good_declined": ("good", int(data.good.sum())),
            "error_among_decided": ("labelled", len(data)),
        }[name]
        in_all = max(math.ceil(short.in_all / (1 - TEST_SHARE)), found + short.in_all - short.found)
        asked = {"limit": limits.given()[name], "confidence": limits.confidence}
        rows = {"kind": kind, "needed": short.needed, "in_all": in_all, "found": found}
        refusal = InvalidInput(notice("too_few_for_guarantee", name, **asked, **rows))
        if book.loans.is_selected is not None:
            refusal = refusal.with_advice(notice("too_few_for_guarantee.own_approvals"))
        if book.open_loans:
            refusal = refusal.with_advice(notice("too_few_for_guarantee.watched"))
        raise refusal from None


def check_names_nobody(connection: Connection, options: TrainingOptions) -> None:
    """No erasure could take an id out of a version."""
    for option, texts in options.free_texts().items():
        candidates = {
            phrase for text in set(texts) for phrase in phrases(text) if is_unmistakable_id(phrase)
        }
        if not candidates:
            continue
        named = held_ids_among(connection, candidates) | erased_ids_among(connection, candidates)
        if named:
            raise invalid(
                [Fault(None, option, notice("names_applicant", application_id=min(named)))]
            )
