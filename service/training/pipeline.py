"""From training data to a measured model. No database is involved."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from cssvm.limits import DecisionRule
from cssvm.scoring import Attribution, Scorer, safe_reference
from cssvm.tuned import Report, part_of
from service.domain.training_data import TrainingData
from service.evaluation.effects import feature_effects
from service.evaluation.evaluate import evaluate
from service.evaluation.limits import policy_warnings
from service.evaluation.splits import hold_out
from service.evaluation.training_warnings import training_warnings
from service.models.evidence import Evidence
from service.models.metrics import Metrics
from service.models.profiles import Profile
from service.models.record import Convergence, SearchRecord
from service.training.fitting import convergence_of, estimator, fit, parameters_of
from service.training.schemas import TrainingOptions

REFERENCE_ROWS = 4000


@dataclass(frozen=True)
class Trained:
    scorer: Scorer
    rule: DecisionRule
    parameters: SearchRecord
    convergence: Convergence
    metrics: Metrics
    warnings: list[str]
    # The encoded applicant with whom a decision's reasons compare.
    reference: NDArray
    profile: Profile
    # What only the validation report shows.
    evidence: Evidence


def train(
    data: TrainingData, options: TrainingOptions, progress: Report, scheduler: str | None = None
) -> Trained:
    """Split, fit, evaluate and refit. `scheduler` is the address of a Dask cluster, if any."""
    split = hold_out(data, options.seed)
    development, test = data.take(~split.test), data.take(split.test)
    fitted_at, evaluated_at = (0.6, 0.75) if options.refit else (0.8, 1.0)

    model = estimator(options, len(data))
    fit(model, development, part_of(progress, 0, fitted_at), scheduler)
    parameters, convergence = parameters_of(model), convergence_of(model, len(development))

    evaluating = part_of(progress, fitted_at, evaluated_at)
    metrics, evidence = evaluate(model, development, test, options.policy, options.seed, evaluating)
    metrics |= {
        "measured_on": "fit_before_refit" if options.refit else "served_fit",
        "split": split.method,
        "since": split.since,
    }

    fitted_to = development
    if options.refit:
        first_fit_converged = model.converged_
        model, fitted_to = clone(model).set_params(**model.best_params_), data
        fit(model, data, part_of(progress, evaluated_at, 1))
        convergence = convergence_of(model, len(data))
        convergence["converged"] &= first_fit_converged

    scorer, rule = model.scorer_, model.decision_rule_
    warnings = training_warnings(data, split, metrics, convergence["converged"], scorer.calibration)
    warnings += policy_warnings(options.policy, metrics, fitted_to)
    reference = _reference_for_reasons(scorer, rule, fitted_to)
    attribution = Attribution(scorer, reference, rule.by_sign)
    evidence["effects"] = feature_effects(attribution, fitted_to, options.seed)
    # Scores on a model's own rows are sharper than on new ones, and would look like drift.
    profile = Profile.fit(model.oof_scores_, scorer.encoder.types, fitted_to.columns)
    return Trained(
        scorer,
        rule,
        parameters,
        convergence,
        cast(Metrics, metrics),
        warnings,
        reference,
        profile,
        cast(Evidence, evidence),
    )


def _reference_for_reasons(scorer: Scorer, rule: DecisionRule, data: TrainingData) -> NDArray:
    sample = data.take(np.random.default_rng(0).permutation(len(data)) < REFERENCE_ROWS)
    return safe_reference(scorer, scorer.encoder.encode(sample.columns), rule.by_sign)
