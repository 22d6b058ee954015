"""How the tuned model is asked to decide, and the rules that follow for its scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cssvm.costs import reduce_costs
from cssvm.limits import (
    NEGATIVE,
    POSITIVE,
    REFER,
    Band,
    Cases,
    DecisionRule,
    Limits,
    Referral,
    Unreachable,
    error_rates,
    fit_band,
    fit_rule,
)
from cssvm.limits.fitting import Sample
from cssvm.tuned.table import LabelledTable

# Rows with uneven counts are repeated, but to no more than so many times their number.
MAX_REPEATS = 10
MAX_REPEATED_ROWS = 300_000
# Among so many rows with one score, a row's own class hardly moves that score.
MANY_EQUAL_ROWS = 20

Rows = TypeVar("Rows", bound=LabelledTable)


class FittedRule(NamedTuple):
    rule: DecisionRule
    # For comparison, plain thresholds on the probability that meet the same limits.
    cutoff: Band | None = None
    guarantee_rows: int = 0


def counts_are_even(limits: Limits, positive: NDArray, counts: NDArray) -> bool:
    """Whether each limit's rate is the same with and without the rows' counts."""
    if limits.on_positives:
        return len(np.unique(counts)) < 2
    counted = {"false_positive_rate": ~positive, "false_negative_rate": positive}
    return all(len(np.unique(counts[counted.get(name, slice(None))])) < 2 for name in limits.given)


def _repeated(rows: NDArray, counts: NDArray) -> NDArray:
    """The indices `rows`, each repeated in proportion to its count."""
    budget = max(2 * len(rows), min(MAX_REPEATS * len(rows), MAX_REPEATED_ROWS))
    repeats = counts[rows] / counts[rows].min()
    if repeats.sum() > budget or (repeats % 1).any():
        repeats *= budget / repeats.sum()
    # Rounding the running total is exact for whole counts, and fair to all others.
    return np.repeat(rows, np.diff(repeats.cumsum().round(), prepend=0).astype(int))


def _with_ties_kept(unseen: Cases, served: Cases) -> Cases:
    """Where the final model scores many rows alike, take its score.

    Their folds score them differently, so a threshold could part rows that the model cannot.
    """
    rounded = np.asarray(served.probability).round(9)
    _, groups, sizes = np.unique(rounded, return_inverse=True, return_counts=True)
    is_tied = sizes[groups] >= MANY_EQUAL_ROWS
    probability = np.where(is_tied, served.probability, unseen.probability)
    scores = np.where(is_tied, served.checked_scores, unseen.checked_scores)
    return replace(unseen, probability=probability, scores=scores)


@dataclass(frozen=True)
class DecisionPolicy:
    rule: str
    limits: Limits | None
    referral: Referral | None

    @property
    def unconstrained_rule(self) -> DecisionRule:
        """The rule without the limits."""
        return DecisionRule(self.rule == "svm_sign", self.referral)

    def sample(self, cases: Cases, table: LabelledTable) -> Sample:
        """The table's cases as limits count them: each row as often as its count says."""
        if not self.limits or counts_are_even(self.limits, table.positive, table.counts):
            return cases, table.positive
        # A limit on one class is the same whatever the other weighs, so each is repeated alone.
        together = self.limits.error_among_decided or self.limits.on_positives
        groups = [np.ones(len(table), bool)] if together else [~table.positive, table.positive]
        rows = np.concatenate([_repeated(np.flatnonzero(group), table.counts) for group in groups])
        return cases.take(rows), table.positive[rows]

    def place_limits(
        self, table: Rows, unseen: Cases, as_served: Callable[[Rows], Cases], aside: Rows | None
    ) -> FittedRule:
        """Fit the rule on the rows set `aside` for a guarantee, or else on the `unseen` cases.

        Those are the table's rows with out-of-fold scores. `as_served` gives the final model's.
        """
        if self.limits and self.limits.on_positives:
            # The check below would mislead: a close fit approves its own rows at another rate.
            unseen = _with_ties_kept(unseen, as_served(table))
            return FittedRule(self.fit_rule(self.sample(unseen, table)))
        out_of_fold = self.sample(unseen, table)
        sample = self.sample(as_served(aside), aside) if aside else out_of_fold
        rule = self.fit_rule(sample, out_of_fold)
        # Equal rows get different scores in different folds, so a threshold may separate them. The
        # final model scores them alike, and could then break the limit.
        if not aside:
            trained_on = self.sample(as_served(table), table)
            if not self.is_met(rule, trained_on):
                sample = trained_on
                rule = self.fit_rule(trained_on)
        return FittedRule(rule, self.cutoff(sample, out_of_fold), len(aside or ()))

    def fit_rule(self, sample: Sample, pilot: Sample | None = None) -> DecisionRule:
        if not self.limits:
            return self.unconstrained_rule
        cases, positive = sample
        by_sign = self.unconstrained_rule.by_sign
        return fit_rule(cases, positive, self.limits, self.referral, by_sign=by_sign, pilot=pilot)

    def is_met(self, rule: DecisionRule, sample: Sample) -> bool:
        cases, positive = sample
        return not self.limits or self.limits.all_met(error_rates(rule.decide(cases), positive))

    def rule_for_search(self, sample: Sample) -> DecisionRule:
        """A candidate's rule. It guarantees nothing, and refers all if limits are unreachable.

        Limits on the positives play no part. They ask only for a good ranking, as the search does.
        """
        limits = self.limits and replace(self.limits, confidence=None).on_errors_only()
        try:
            return replace(self, limits=limits).fit_rule(sample)
        except Unreachable:
            return replace(self.unconstrained_rule, band=Band(-np.inf, np.inf))

    def lagrangian_costs(
        self, rule: DecisionRule, cases: Cases, table: LabelledTable, costs: NDArray
    ) -> NDArray:
        """The rows' `costs` under `rule`, plus what each row's action does to the limits."""
        actions = rule.decide(cases)
        positive = table.positive
        counts = table.counts
        # Without a reviewer, the aim is the fewest referrals. So one counts as worse than an error.
        penalty = 0 if self.referral else reduce_costs(cases.costs).sum(axis=1).mean()
        lagrangian_costs = costs + penalty * (actions == REFER)
        # Each error also uses up part of a limit, at the price of its surcharge. These terms sum
        # to zero. They add the noise of the threshold to the standard error of a comparison.
        for answer, rows in ((NEGATIVE, positive), (POSITIVE, ~positive)):
            wrong = actions[rows] == answer
            error_rate = np.average(wrong, weights=counts[rows])
            lagrangian_costs[rows] += rule.surcharges[answer] * (wrong - error_rate)
        return lagrangian_costs * counts / counts.mean()

    def cutoff(self, sample: Sample, pilot: Sample) -> Band | None:
        """Plain thresholds on the probability that meet the limits. They use only mean costs."""
        if not self.limits:
            return None
        cases, positive = sample
        pilot_cases, pilot_positive = pilot
        gain, loss = reduce_costs(pilot_cases.costs).mean(axis=0)
        break_even = 0.5 if self.limits.error_among_decided else loss / (gain + loss)
        planning = (pilot_cases.probability, pilot_positive)
        try:
            return fit_band(cases.probability, positive, self.limits, break_even, planning)
        except Unreachable:
            return None
