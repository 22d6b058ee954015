"""Choosing among negative, positive and refer when every example has its own costs.

Stored models depend on `DecisionRule` and `Band`, which must answer the same in every release.
"""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cssvm.costs import TIE, expected_costs, four_costs
from cssvm.limits.bands import Band, checked_scores
from cssvm.limits.rates import NEGATIVE, POSITIVE, REFER, stricter
from cssvm.validation import check_parameters

# The floor of the chance of an error. At a chance of 0, no surcharge could change the answer.
MIN_CHANCE = 1e-12
# The price of a referral that is not on offer. It is paid only if both answers are barred.
LAST_RESORT = float(np.finfo(float).max)


@dataclass(frozen=True)
class Referral:
    """A reviewer who charges `fee`, and answers rightly with probability `accuracy`."""

    fee: float = 0.0
    accuracy: float = 0.5

    def __post_init__(self) -> None:
        def within(value: object, highest: float) -> bool:
            return isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= highest

        rules = {
            "fee": (within(self.fee, math.inf), "a finite number, zero or more"),
            "accuracy": (within(self.accuracy, 1), "from 0 to 1"),
        }
        check_parameters(self, rules)

    def costs(self, costs: ArrayLike) -> NDArray:
        """What referring costs if an example is positive, and if it is negative: shape (n, 2)."""
        four = four_costs(costs)
        right = four.take([0, 3], axis=1)
        wrong = four.take([2, 1], axis=1)
        return self.fee + self.accuracy * right + (1 - self.accuracy) * wrong

    def wasted(self, actions: NDArray, positive: NDArray, own_costs: NDArray) -> NDArray:
        """What each action cost over the right answer, given each example's cost of a wrong one."""
        reviewed = self.fee + (1 - self.accuracy) * own_costs
        return np.where(actions == REFER, reviewed, own_costs * (actions != positive))


# How a referral is priced if the rule has no reviewer.
FREE_GUESS = Referral()


@dataclass(frozen=True, eq=False)
class Cases:
    """Examples as a rule sees them.

    Parameters
    ----------
    probability : array-like of shape (n,)
        Of the positive class.
    costs : array-like of shape (n, 2) or (n, 4), or one row for all
        As in `cssvm.costs`.
    scores : array-like of shape (n,), optional
        Decision values, for a rule that goes by their sign.
    ceiling : array-like of shape (n,), optional
        The most favourable action that each example may get, as other rules have settled it:
        POSITIVE, REFER or NEGATIVE. Limits count the errors that it causes.
    ceiling_at_any_costs : array-like of shape (n,), optional
        If some of those rules read the costs, the ceiling that the others give. A cut-off that
        must hold at any costs relies on this one alone.
    """

    probability: ArrayLike
    costs: ArrayLike
    scores: ArrayLike | None = None
    ceiling: ArrayLike | None = None
    ceiling_at_any_costs: ArrayLike | None = None

    def __len__(self) -> int:
        return len(self.answer_costs)

    def take(self, rows: NDArray) -> Self:
        """These rows of cases that each have their own costs."""
        given = (getattr(self, field.name) for field in fields(self))
        return type(self)(*(_taken(values, rows) for values in given))

    @cached_property
    def answer_costs(self) -> NDArray:
        """The first two columns of `expected_costs`, which take far less time than the third."""
        return expected_costs(self.probability, self.costs)

    def expected_costs(self, referral: Referral | None = None) -> NDArray:
        """Of shape (n, 3): the columns are NEGATIVE, POSITIVE and REFER."""
        referral = referral or FREE_GUESS
        if referral not in self._costs_by_referral:
            self._costs_by_referral[referral] = self._with_referral(referral)
        return self._costs_by_referral[referral]

    def _with_referral(self, referral: Referral) -> NDArray:
        negative = self.answer_costs[:, NEGATIVE]
        positive = self.answer_costs[:, POSITIVE]
        by_class = referral.costs(self.costs)
        refer = by_class[:, 1] + np.asarray(self.probability) * (by_class[:, 0] - by_class[:, 1])
        cheaper = np.minimum(negative, positive)
        tied = abs(refer - cheaper) <= TIE * abs(np.asarray(self.costs, float)).max(axis=-1)
        return np.array([negative, positive, np.where(tied, cheaper, refer)]).T

    @cached_property
    def chances(self) -> NDArray:
        """The chances that answering negative, and positive, is wrong: shape (n, 2)."""
        probability = np.asarray(self.probability, dtype=np.float64)
        return np.maximum([probability, 1 - probability], MIN_CHANCE).T

    @cached_property
    def checked_scores(self) -> NDArray:
        scores = None if self.scores is None else checked_scores(self.scores)
        if scores is None or len(scores) != len(self):
            raise ValueError("A rule that goes by the sign needs a score for each of the cases.")
        return scores

    @cached_property
    def checked_ceiling(self) -> NDArray:
        ceiling = np.full(len(self), POSITIVE) if self.ceiling is None else np.asarray(self.ceiling)
        if ceiling.shape != (len(self),) or not np.isin(ceiling, (NEGATIVE, POSITIVE, REFER)).all():
            raise ValueError("The ceiling must be NEGATIVE, POSITIVE or REFER for each case.")
        return ceiling.astype(int)

    @cached_property
    def firm_ceiling(self) -> NDArray:
        """The ceiling that holds whatever the costs are."""
        if self.ceiling_at_any_costs is None:
            return self.checked_ceiling
        return replace(self, ceiling=self.ceiling_at_any_costs).checked_ceiling

    @cached_property
    def _costs_by_referral(self) -> dict[Referral, NDArray]:
        """A cache, since fitting a rule decides the same cases hundreds of times."""
        return {}


def _taken(values: ArrayLike | None, rows: NDArray) -> Any:
    return None if values is None else np.asarray(values)[rows]


@dataclass(frozen=True)
class DecisionRule:
    """The cheapest action that the limits allow. `fit_rule` makes one.

    Attributes
    ----------
    by_sign : bool
        Answer by the score's sign, not by the expected costs.
    referral : Referral or None
        With one, a case is referred whenever that is cheapest. With none, only if it must be.
    surcharges : (float, float)
        Added to every example's cost of a false negative, and of a false positive.
    band : Band or None
        Which answers are allowed: on the score if `by_sign`, else on the probability.
    approve_from : float or None
        From this score or probability on, the answer is positive whatever it costs.

    Examples
    --------
    >>> cases = Cases([0.99, 0.9, 0.3], [[100, 1000]])
    >>> DecisionRule(referral=Referral(fee=25, accuracy=0.9)).decide(cases).tolist()
    [1, 2, 0]
    """

    by_sign: bool = False
    referral: Referral | None = None
    surcharges: tuple[float, float] = (0.0, 0.0)
    band: Band | None = None
    approve_from: float | None = None

    @property
    def refers(self) -> bool:
        """Whether the rule can ever refer."""
        return bool(self.referral or (self.band and self.band.refers))

    @property
    def limited(self) -> bool:
        """Whether limits can change an action."""
        return any(self.surcharges) or self.band is not None or self.approve_from is not None

    def without_limits(self) -> Self:
        return type(self)(self.by_sign, self.referral)

    def ranking(self, cases: Cases) -> NDArray:
        """The values on which the rule's thresholds lie."""
        return cases.checked_scores if self.by_sign else np.asarray(cases.probability)

    def decide(self, cases: Cases) -> NDArray:
        """NEGATIVE, POSITIVE or REFER for each case. Ties go to positive, and then to negative."""
        actions = self._choose(cases)
        if self.approve_from is not None:
            actions = np.where(self.ranking(cases) >= self.approve_from, POSITIVE, actions)
        return actions if cases.ceiling is None else stricter(actions, cases.checked_ceiling)

    def _choose(self, cases: Cases) -> NDArray:
        negative = cases.answer_costs[:, NEGATIVE]
        positive = cases.answer_costs[:, POSITIVE]
        refer = cases.expected_costs(self.referral)[:, REFER] if self.referral else LAST_RESORT
        if self.by_sign:
            pays = refer < np.minimum(negative, positive)
            return np.where(pays, REFER, self._sign_band.decide(cases.checked_scores))
        if any(self.surcharges):
            negative = negative + cases.chances[:, NEGATIVE] * self.surcharges[NEGATIVE]
            positive = positive + cases.chances[:, POSITIVE] * self.surcharges[POSITIVE]
        if self.band:
            negative = np.where(np.less(cases.probability, self.band.lower), negative, np.inf)
            positive = np.where(np.less(cases.probability, self.band.upper), np.inf, positive)
        answers = np.where(positive <= negative, POSITIVE, NEGATIVE)
        if not self.refers:
            return answers
        return np.where(refer < np.minimum(negative, positive), REFER, answers)

    @cached_property
    def _sign_band(self) -> Band:
        return self.band.nearest(0) if self.band else Band(0, 0)
