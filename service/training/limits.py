"""Placing a policy's limits on a fitted model, counting what its rules and adjustments do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from numpy.typing import NDArray
from scipy.special import logit

from cssvm.limits import Cases, CeilingBreaksLimit, Unreachable
from cssvm.tuned import FittedRule
from service.core.errors import InvalidInput
from service.core.notices import notice
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.training.evaluation.baselines import Estimator
from service.training.evaluation.deciding import assess_rows, decide_rows, version_of


@dataclass(frozen=True)
class OutOfFold:
    """The rows that a model was fitted to, each scored by a fit that left it out."""

    rows: TrainingData
    scores: NDArray
    log_odds: NDArray

    @classmethod
    def of(cls, model: Estimator, data: TrainingData) -> Self:
        rows = data.take(~model.guarantee_mask_)
        return cls(rows, model.oof_scores_, logit(model.oof_probabilities_))


def rule_of(model: Estimator, data: TrainingData, policy: Policy) -> FittedRule:
    """For a model that was just fitted to `data`. The library knows nothing of an overlay."""
    if not (data.overlay and policy.limits):
        return FittedRule(model.decision_rule_, model.cutoff_, model.n_guarantee_rows_)
    aside = data.take(model.guarantee_mask_) if policy.guaranteed else None
    version = version_of(model.scorer_, model.decision_rule_, data, model.dropped_)
    return place_limits(policy, version, OutOfFold.of(model, data), aside)


def place_limits(
    policy: Policy, version: Artefact, unseen: OutOfFold, aside: TrainingData | None
) -> FittedRule:
    """A guarantee is tested on the rows set `aside`. The version's own rule plays no part."""
    rows = unseen.rows
    on_own_rows = assess_rows(version, rows)
    by_folds = replace(on_own_rows, score=unseen.scores, log_odds=unseen.log_odds)
    out_of_fold = decide_rows(version, rows, by_folds).cases

    def as_served(part: TrainingData) -> Cases:
        found = on_own_rows if part is rows else assess_rows(version, part)
        return decide_rows(version, part, found).cases

    with limit_errors(with_rules=bool(policy.rules)):
        placed = policy.for_library().place_limits(rows, out_of_fold, as_served, aside)
    # A plain cut-off knows nothing of the rules, so it would be no fair comparison.
    return placed._replace(cutoff=None) if policy.rules else placed


@contextmanager
def limit_errors(with_rules: bool = False) -> Iterator[None]:
    """Says in the lender's words why the limits cannot be met."""
    try:
        yield
    except CeilingBreaksLimit as error:
        declined, good = error.rate.errors, error.rate.among
        figures = {"declined": declined, "good": good, "share": declined / good}
        raise InvalidInput(notice("limits_unreachable.by_rules", **figures)) from None
    except Unreachable as error:
        verb = "guaranteed" if error.limits.confidence else "met"
        more = f"about {error.times} times as many" if error.times else "more"
        refusal = InvalidInput(notice("limits_unreachable", verb=verb, more=more))
        if with_rules:
            refusal = refusal.with_advice(notice("limits_unreachable.with_rules"))
        raise refusal from None
