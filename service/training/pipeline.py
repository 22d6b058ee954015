"""From a history to a measured model. No database is involved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from cssvm import TunedCostSVC
from cssvm.limits import POSITIVE, Cases, DecisionRule
from cssvm.scoring import Attribution, Scorer, safe_reference
from cssvm.tuned import Report, part_of
from service.domain.training_data import TrainingData
from service.evaluation.actions import Actions
from service.evaluation.baselines import baselines
from service.evaluation.comparison import compare, savings_intervals
from service.evaluation.curves import profit_curves, roc
from service.evaluation.effects import feature_effects
from service.evaluation.groups import group_figures
from service.evaluation.limits import limit_figures, policy_warnings
from service.evaluation.metrics import decision_figures, measure
from service.evaluation.reliability import cost_deciles
from service.evaluation.splits import hold_out
from service.evaluation.training_warnings import training_warnings
from service.models.profiles import Profile
from service.training.fitting import convergence_of, estimator, fit
from service.training.schemas import TrainingOptions

REFERENCE_ROWS = 4000


@dataclass(frozen=True)
class Trained:
    scorer: Scorer
    rule: DecisionRule
    parameters: dict[str, Any]
    convergence: dict[str, Any]
    metrics: dict[str, Any]
    warnings: list[str]
    reference: NDArray
    profile: Profile
    # What only the validation report shows.
    evidence: dict[str, Any]


def train(
    data: TrainingData, options: TrainingOptions, report: Report, scheduler: str | None = None
) -> Trained:
    """`scheduler` is the address of a Dask cluster for the search."""
    split = hold_out(data, options.seed)
    development, test = data.take(~split.test), data.take(split.test)
    fitted_at, measured_at = (0.6, 0.75) if options.refit else (0.8, 1.0)

    model = estimator(options, len(data))
    fit(model, development, part_of(report, 0, fitted_at), scheduler)
    parameters = model.search_ | {
        "ran_on": "local" if model.search_["ran_on"] == "local" else "dask",
        "costs": model.weighting_,
    }
    convergence = convergence_of(model, len(development))
    measuring = part_of(report, fitted_at, measured_at)
    metrics, evidence = _measured(model, development, test, options, measuring)
    metrics |= {
        "measured_on": "fit_before_refit" if options.refit else "served_fit",
        "split": split.method,
        "since": split.since,
    }
    if options.refit:
        measured_converged = model.converged_
        model = clone(model).set_params(**model.best_params_)
        fit(model, data, part_of(report, measured_at, 1))
        convergence = convergence_of(model, len(data))
        convergence["converged"] &= measured_converged
    scorer = model.scorer_
    warnings = training_warnings(data, split, metrics, convergence["converged"], scorer.calibration)
    fitted, rule = data if options.refit else development, model.decision_rule_
    warnings += policy_warnings(options.policy, metrics, fitted)
    sample = fitted.take(np.random.default_rng(0).permutation(len(fitted)) < REFERENCE_ROWS)
    reference = safe_reference(scorer, scorer.encoder.encode(sample.columns), rule.by_sign)
    # Scores on a model's own rows are sharper than on new ones, and would look like drift.
    profile = Profile.fit(model.oof_scores_, scorer.encoder.types, fitted.columns)
    attribution = Attribution(scorer, reference, rule.by_sign)
    evidence["effects"] = feature_effects(attribution, fitted, options.seed)
    return Trained(
        scorer, rule, parameters, convergence, metrics, warnings, reference, profile, evidence
    )


def _measured(
    model: TunedCostSVC,
    development: TrainingData,
    test: TrainingData,
    options: TrainingOptions,
    report: Report,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The metrics and the evidence. The test rows are decided as /predict would have."""
    scorer = model.scorer_
    assessment = scorer.assess(scorer.encoder.encode(test.columns))
    costs = test.costs_or(assessment.estimated_costs)
    rule = model.decision_rule_
    cases = Cases(assessment.probability_positive, costs, assessment.score)
    actions, risk = Actions.of(rule, cases), assessment.probability_negative
    metrics = measure(actions, risk, costs, test)
    if limits := options.policy.limits:
        metrics["limits"] = limit_figures(limits, model, cases, test)
    # The baselines have no limits and no reviewer, so they meet the version on those terms.
    plain = DecisionRule(rule.by_sign)
    subject = "this version" if rule == plain else "this version without limits or referrals"
    fitted_baselines = baselines(model, development, test, costs, report)
    approved = plain.decide(cases) == POSITIVE
    metrics["baselines"] = compare(approved, fitted_baselines, costs, test, options.seed, subject)
    deciders = {"version": actions, "without_policy": Actions(approved)}
    deciders |= {name: Actions(each.approved) for name, each in fitted_baselines.items()}
    wasted = {name: each.wasted(test) for name, each in deciders.items()}
    return metrics, {
        "savings_intervals": savings_intervals(wasted, test, options.seed),
        "without_policy": None if rule == plain else decision_figures(Actions(approved), test),
        "profit_curves": profit_curves(assessment, costs, test, rule.by_sign),
        "roc": roc(risk, test),
        "cost_deciles": cost_deciles(actions, risk, costs, test),
        "groups": group_figures(actions, risk, test),
    }
