"""Placing a policy's limits on a fitted model, counting what its rules and adjustments do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from numpy.typing import NDArray

from cssvm.limits import Cases, CeilingBreaksLimit, Unreachable
from cssvm.scoring import Scorer
from cssvm.tuned import FittedRule
from service.domain.errors import InvalidInput
from service.domain.policy import Policy
from service.domain.training_data import TrainingData
from service.evaluation.baselines import Estimator


@dataclass(frozen=True)
class OutOfFold:
    """The rows that a model was fitted to, each scored by a fit that left it out."""

    rows: TrainingData
    scores: NDArray
    probability_bad: NDArray

    @classmethod
    def of(cls, model: Estimator, data: TrainingData) -> Self:
        return cls(
            data.take(~model.guarantee_mask_), model.oof_scores_, 1 - model.oof_probabilities_
        )


def rule_of(model: Estimator, data: TrainingData, policy: Policy) -> FittedRule:
    """For a model that was just fitted to `data`. The library knows nothing of an overlay."""
    if not (data.overlay and policy.limits):
        return FittedRule(model.decision_rule_, model.cutoff_, model.n_guarantee_rows_)
    aside = data.take(model.guarantee_mask_) if policy.guaranteed else None
    return place_limits(policy, model.scorer_, OutOfFold.of(model, data), aside)


def place_limits(
    policy: Policy, scorer: Scorer, unseen: OutOfFold, aside: TrainingData | None
) -> FittedRule:
    """A guarantee is tested on the rows set `aside`."""
    rows, on_own_rows = unseen.rows, scorer.assess_columns(unseen.rows.columns)
    out_of_fold = rows.under_policy(
        replace(on_own_rows, score=unseen.scores), unseen.probability_bad
    )

    def as_served(part: TrainingData) -> Cases:
        found = on_own_rows if part is rows else scorer.assess_columns(part.columns)
        return part.under_policy(found).cases

    with limit_errors(with_rules=bool(policy.rules)):
        placed = policy.for_library().place_limits(rows, out_of_fold.cases, as_served, aside)
    # A plain cut-off knows nothing of the rules, so it would be no fair comparison.
    return placed._replace(cutoff=None) if policy.rules else placed


@contextmanager
def limit_errors(with_rules: bool = False) -> Iterator[None]:
    """Says in the lender's words why the limits cannot be met."""
    try:
        yield
    except CeilingBreaksLimit as error:
        declined, good = error.rate.errors, error.rate.among
        raise InvalidInput(
            f"The rules alone decline {declined:,} of {good:,} good applicants "
            f"({declined / good:.1%}), which breaks the limit on good_declined. "
            "Loosen the limit or the rules, or let a rule refer."
        ) from None
    except Unreachable as error:
        verb = "guaranteed" if error.limits.confidence else "met"
        more = f"about {error.times} times as many" if error.times else "more"
        rules = " The rules' declines count as errors too." if with_rules else ""
        raise InvalidInput(
            f"With this data, policy.limits could be {verb} only by referring everyone, or nearly. "
            f"Loosen the limits, or train on {more} applications or on more telling features."
            + rules
        ) from None
