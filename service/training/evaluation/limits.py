"""How a policy's limits did on the test rows."""

import numpy as np
from numpy.typing import NDArray

from cssvm import reduce_costs
from cssvm.limits import NEGATIVE, POSITIVE, REFER, Cases, Rate
from cssvm.tuned import FittedRule
from service.core.notices import Notice, notice
from service.core.policy import Limits
from service.core.training_data import TrainingData
from service.models.metrics import ForcedApprovals, LimitFigures, Metrics, ReachedRate, TurnedAway
from service.training.descriptions import placed_rule
from service.training.evaluation.actions import Actions
from service.training.evaluation.intervals import CONFIDENCE, effective_rate, standard_error_of_sum
from service.training.evaluation.metrics import decision_figures

# A threshold placed by fewer errors than this may be out by half.
MIN_ERRORS = 5
# A mean over fewer rows would come close to one applicant's own figure.
MIN_ROWS_FOR_MEAN = 5


def limit_figures(
    limits: Limits, fitted: FittedRule, cases: Cases, test: TrainingData
) -> LimitFigures:
    """The rates reached on the test rows, and what the limits cost there."""
    actions = Actions.of(fitted.rule, cases)
    unlimited = Actions.of(fitted.rule.without_limits(), cases)
    extra_costs = actions.mistake_costs(test) - unlimited.mistake_costs(test)
    by_cutoff = None
    if fitted.cutoff:
        cutoff_actions = Actions(fitted.cutoff.decide(cases.probability), actions.referral)
        by_cutoff = decision_figures(cutoff_actions, test)
    figures: LimitFigures = {
        "reached": _reached_rates(limits, actions.codes, test),
        "confidence": limits.confidence,
        "guarantee_rows": fitted.guarantee_rows,
        "overridden": test.mean(actions.codes != unlimited.codes),
        "cost_of_limits": float(extra_costs.sum()),
        "standard_error": standard_error_of_sum(extra_costs),
        "with_limits": decision_figures(actions, test),
        "without_limits": decision_figures(unlimited, test),
        "probability_cutoff": by_cutoff,
        "rule": placed_rule(fitted.rule),
    }

    approved = actions.codes == POSITIVE
    approved_without = unlimited.codes == POSITIVE
    if limits.approval_rate:
        figures["forced_approvals"] = _forced(approved & ~approved_without, cases, test)
    refused = approved_without & ~approved
    has_surcharge_on_loss = fitted.rule.surcharges[POSITIVE] > 0
    if has_surcharge_on_loss and min(refused.sum(), approved.sum()) >= MIN_ROWS_FOR_MEAN:
        figures["turned_away"] = _turned_away(refused, approved, cases)
    return figures


def _reached_rates(limits: Limits, actions: NDArray, test: TrainingData) -> dict[str, ReachedRate]:
    approved = actions == POSITIVE
    decided = actions != REFER
    # For each limit: the rows that it counts, and the rows among which it does.
    counted = {
        "bad_approved": (approved, ~test.good),
        "good_declined": (actions == NEGATIVE, test.good),
        "error_among_decided": (actions != test.good, decided),
        "bad_rate": (~test.good, approved),
        "approval_rate": (approved, np.ones(len(test), bool)),
    }
    return {name: _reached(limit, *counted[name], test) for name, limit in limits.given().items()}


def _reached(limit: float, counted: NDArray, among: NDArray, test: TrainingData) -> ReachedRate:
    rate = effective_rate(counted[among], test.counts[among])
    return {
        "limit": limit,
        "rate": test.mean(counted, among) if rate.among else None,
        "interval": list(rate.interval(CONFIDENCE)),
        "errors": int(rate.errors),
        "among": int(rate.among),
    }


def _forced(by_limits: NDArray, cases: Cases, test: TrainingData) -> ForcedApprovals:
    """An approval in place of a referral may still be expected to earn, and so does not count."""
    expected = cases.expected_costs()
    losses = test.counts * (expected[:, POSITIVE] - expected[:, NEGATIVE])
    at_a_loss = by_limits & (losses > 0)
    return {"rows": int(at_a_loss.sum()), "expected_loss": float(losses[at_a_loss].sum())}


def _turned_away(refused: NDArray, approved: NDArray, cases: Cases) -> TurnedAway:
    chance_of_good = np.asarray(cases.probability)
    gains = reduce_costs(cases.costs)[:, 0]
    return {
        "rows": int(refused.sum()),
        "safer": int((chance_of_good[refused] > np.median(chance_of_good[approved])).sum()),
        "mean_gain": float(gains[refused].mean()),
        "mean_gain_approved": float(gains[approved].mean()),
    }


def limit_warnings(limits: Limits, metrics: Metrics, fitted_to: TrainingData) -> list[Notice]:
    figures = metrics["limits"]
    warnings = _missed(figures["reached"]) + _missed_as_served(limits, metrics)
    warnings += _too_tight(limits, metrics, fitted_to)
    forced = figures.get("forced_approvals")
    if forced and forced["rows"]:
        warnings.append(notice("forced_approvals", **forced, among=metrics["rows"]))
    turned_away = figures.get("turned_away")
    if turned_away and turned_away["safer"]:
        warnings.append(notice("safe_turned_away", **turned_away))
    if not metrics["approval_rate"]:
        warnings.append(notice("none_approved"))
    return warnings


def _missed(reached_rates: dict[str, ReachedRate]) -> list[Notice]:
    warnings = []
    for name, reached in reached_rates.items():
        low, high = reached["interval"]
        limit = reached["limit"]
        is_missed = high < limit if name == "approval_rate" else low > limit
        if is_missed:
            rates = {"limit": limit, "rate": reached["rate"], "low": low, "high": high}
            warnings.append(notice("limit_missed", name, **rates))
    return warnings


def _missed_as_served(limits: Limits, metrics: Metrics) -> list[Notice]:
    """Only the approval rate needs no outcomes, so only it can be checked on a refit."""
    if not limits.approval_rate or metrics["measured_on"] == "served_fit":
        return []
    served = metrics["served"]
    rate = served.get("out_of_fold_approval_rate", served["approval_rate"])
    rows = metrics["limits"]["reached"]["approval_rate"]["among"]
    _, high = Rate(rate * rows, rows).interval(CONFIDENCE)
    if high >= limits.approval_rate:
        return []
    return [notice("limit_missed.served", "approval_rate", limit=limits.approval_rate, rate=rate)]


def _too_tight(limits: Limits, metrics: Metrics, fitted_to: TrainingData) -> list[Notice]:
    if limits.confidence:
        return []
    bad, good = np.bincount(fitted_to.good, minlength=2).tolist()
    among = {
        "bad_approved": bad,
        "good_declined": good,
        "error_among_decided": bad + good,
        "bad_rate": round((bad + good) * (metrics["approval_rate"] or 0)),
    }
    return [
        notice("limit_too_tight", name, errors=MIN_ERRORS, rows=among[name])
        for name, limit in limits.given().items()
        if name in among and limit * among[name] < MIN_ERRORS
    ]
