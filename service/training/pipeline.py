"""From training data to a measured model. No database is involved."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cssvm.limits import DecisionRule
from cssvm.scorecard import Monotony
from cssvm.scoring import Scorecard, Scorer, safe_reference
from cssvm.tuned import Report, part_of
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.evidence import Evidence
from service.models.exports.table import points_table
from service.models.fairness import Fairness
from service.models.metrics import Metrics
from service.models.profiles import Bins, Profile, feature_bins
from service.models.record import Convergence, SearchRecord
from service.training.alternatives import add_alternatives
from service.training.evaluation.deciding import version_of
from service.training.evaluation.effects import (
    ROWS,
    describe_effects,
    direction_warnings,
    effects_of,
)
from service.training.evaluation.held_out import HeldOutScores
from service.training.evaluation.limits import policy_warnings
from service.training.evaluation.proxies import find_proxies
from service.training.evaluation.splits import hold_out
from service.training.evaluation.training_warnings import training_warnings
from service.training.fitting import (
    checked_by,
    convergence_of,
    estimator,
    fit,
    near_twin_warnings,
    parameters_of,
    refit,
)
from service.training.limits import rule_of
from service.training.measuring import measuring
from service.training.schemas import TrainingOptions

REFERENCE_ROWS = 4000


@dataclass(frozen=True)
class Trained:
    # The model to serve, with what it needs in order to choose actions.
    version: Artefact
    parameters: SearchRecord
    convergence: Convergence
    metrics: Metrics
    warnings: list[Notice]
    policy_warnings: list[Notice]
    # The encoded applicant with whom a decision's reasons compare. A scorecard has its own.
    reference: NDArray | None
    # A scorecard's directions.
    monotony: dict[str, Monotony]
    profile: Profile
    # What only the validation report shows.
    evidence: Evidence
    test_scores: HeldOutScores
    fairness: list[Fairness]


def train(
    data: TrainingData, options: TrainingOptions, progress: Report, scheduler: str | None = None
) -> Trained:
    """Split, fit, evaluate and refit. `scheduler` is the address of a Dask cluster, if any."""
    # The fits share the cores among their own threads, and no result may depend on their number.
    with threadpool_limits(1, "blas"):
        return _train(data, options, progress, scheduler)


def _train(
    data: TrainingData, options: TrainingOptions, progress: Report, scheduler: str | None
) -> Trained:
    split = hold_out(data, options.seed)
    development, test = data.take(~split.test), data.take(split.test)
    model, fitted_to = estimator(options, data), development
    fitted_at = 0.5 if options.refit else 0.85
    with measuring(model, development, test) as background:
        fit(model, development, part_of(progress, 0, fitted_at), scheduler)
        parameters, convergence = parameters_of(model), convergence_of(model, len(development))
        fitted = rule_of(model, development, options.policy)
        measured, first_fit = background.finish(fitted, options), (model, fitted)
        if options.refit:
            first_fit_converged = model.converged_
            model, fitted_to = refit(model, data, part_of(progress, fitted_at, 0.95)), data
            fitted = rule_of(model, data, options.policy)
            convergence = convergence_of(model, len(data))
            convergence["converged"] &= first_fit_converged
        test_scores, metrics, evidence, groups = measured.result()
    fairness = [
        Fairness(feature=name, groups=each, proxies=find_proxies(development, name, options.seed))
        for name, each in groups.items()
    ]
    if fairness and options.svm.kernel == "scorecard":
        add_alternatives(fairness, first_fit, development, test, options)
    metrics |= {
        "measured_on": "fit_before_refit" if options.refit else "served_fit",
        "split": split.method,
        "since": split.since,
    }

    scorer, rule = model.scorer_, fitted.rule
    warnings = training_warnings(data, split, metrics, convergence["converged"], scorer.calibration)
    warnings += near_twin_warnings(convergence)
    reference, monotony = None, getattr(model, "monotone_", {})
    if isinstance(card := scorer.svm, Scorecard):
        meanings = {n: options.meanings(n) for n in data.special}
        evidence["scorecard"] = points_table(card, meanings, fitted_to)
    else:
        reference = _reference_for_reasons(scorer, rule, fitted_to)
    effects = effects_of(scorer, reference, rule.by_sign, fitted_to.sample(ROWS, options.seed))
    evidence["effects"] = describe_effects(effects)
    warnings += direction_warnings(effects, fitted_to, monotony, model.dropped_, checked_by(model))
    warnings += _unused_codes(data, options)
    # Scores on a model's own rows are sharper than on new ones, and would look like drift.
    scores = Bins.fit("number", model.oof_scores_, model.oof_counts_, reference is None)
    profile = Profile(scores, feature_bins(scorer.encoder.types, fitted_to, reference is None))
    return Trained(
        version_of(scorer, rule, fitted_to, model.dropped_),
        parameters,
        convergence,
        cast(Metrics, metrics),
        warnings,
        policy_warnings(options.policy, metrics, fitted_to),
        reference,
        monotony,
        profile,
        cast(Evidence, evidence),
        test_scores,
        fairness,
    )


def _unused_codes(data: TrainingData, options: TrainingOptions) -> list[Notice]:
    def occurs(code: str, name: str) -> bool:
        names = data.special.keys() if name == "*" else {name}
        return any((data.columns[each] == float(code)).any() for each in names)

    return [
        notice("unused_special_value.anywhere", code=code)
        if name == "*"
        else notice("unused_special_value", name, code=code)
        for name, codes in (options.special_values or {}).items()
        for code in codes
        if (name == "*" or name in data.special) and not occurs(code, name)
    ]


def _reference_for_reasons(scorer: Scorer, rule: DecisionRule, data: TrainingData) -> NDArray:
    sample = data.take(np.random.default_rng(0).permutation(len(data)) < REFERENCE_ROWS)
    return safe_reference(scorer, scorer.encoder.encode(sample.columns), rule.by_sign)
