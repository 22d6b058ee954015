"""From training data to a measured model. No database is involved."""

from dataclasses import dataclass, replace

from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from cssvm.scorecard import Monotony
from cssvm.tuned import LevelOrder, Report, part_of
from service.core.loan_ages import DefaultCurve
from service.core.notices import Notice, notice
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.evidence import Evidence, Fairness
from service.models.exports.table import points_table
from service.models.metrics import Metrics
from service.models.profiles import Bins, Profile, feature_bins
from service.models.record import Convergence, SearchRecord
from service.training.alternatives import add_alternatives
from service.training.book import Book
from service.training.derived_directions import RISK_SIGNS, along_all_paths, indirect_directions
from service.training.evaluation.effects import (
    SampleEffects,
    describe_effects,
    direction_warnings,
    effects_of,
    riskier_side,
)
from service.training.evaluation.evaluate import Evaluation
from service.training.evaluation.held_out import StoredScores
from service.training.evaluation.offers import offer_figures
from service.training.evaluation.policy import policy_warnings
from service.training.evaluation.proxies import find_proxies
from service.training.evaluation.served import served_figures
from service.training.evaluation.splits import Split, hold_out
from service.training.evaluation.training_warnings import training_warnings
from service.training.fitting import (
    ModelFit,
    checked_by,
    convergence_of,
    estimator,
    fit,
    near_twin_warnings,
    out_of_fold_scores,
    parameters_of,
    refit,
)
from service.training.kept_table import NOTHING_KEPT, KeptTable
from service.training.levels import level_warnings, recorded_orders
from service.training.measuring import Measurement, measuring
from service.training.references import kernel_reference, with_marginal_reference
from service.training.schemas import TrainingOptions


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
    orders: dict[str, LevelOrder]
    profile: Profile
    # What only the validation report shows.
    evidence: Evidence
    scores: StoredScores
    fairness: list[Fairness]
    # Only if open loans were split.
    default_curve: DefaultCurve | None


def train(
    book: Book,
    options: TrainingOptions,
    progress: Report,
    scheduler: str | None = None,
    kept: KeptTable = NOTHING_KEPT,
) -> Trained:
    """Split, fit, evaluate and refit. `scheduler` is the address of a Dask cluster, if any."""
    # The fits share the cores among their own threads, and no result may depend on their number.
    with threadpool_limits(1, "blas"):
        return _train(book, options, progress, scheduler, kept)


def _train(
    book: Book, options: TrainingOptions, progress: Report, scheduler: str | None, kept: KeptTable
) -> Trained:
    split = hold_out(book, options.seed)
    measured, served, measurement = _fit_and_measure(
        book, split, options, kept, progress, scheduler
    )
    monotony = kept.with_choosers(served.monotony)
    evaluation = measurement.evaluation

    test = book.take(split.test).endings
    fitted_to = book if options.refit else book.take(~split.test)
    metrics = _metrics(evaluation, split, options)
    scores = _scores_to_store(measurement, served, book.loans, options)
    was_refitted = served is not measured
    metrics["served"] = served_figures(
        served.version, evaluation.decisions, test, was_refitted, scores.refit
    )
    if options.policy.offers:
        metrics["offers"] = offer_figures(
            measured.version, options.cost_formula, test, evaluation.decisions
        )
    fairness = _fairness(evaluation, measured, book.loans.take(~split.test), test, options)
    convergence = convergence_of(served)
    convergence["converged"] &= measured.model.converged_

    if options.policy.limits or options.policy.adjust:  # the estimator knew only some of these
        served = replace(served, version=with_marginal_reference(served.version, fitted_to.loans))
    reference = kernel_reference(served.version, fitted_to.loans)
    orders = recorded_orders(served.model.orders_, options)
    levels = {name: order.levels for name, order in orders.items()}
    loans = replace(fitted_to.loans, orders=levels)
    endings = replace(fitted_to.endings, orders=levels)
    effects = effects_of(served.version, reference, loans, options.seed)

    warnings = training_warnings(
        book, split, metrics, convergence["converged"], served.version.scorer.calibration
    )
    warnings += near_twin_warnings(convergence)
    warnings += direction_warnings(
        effects, endings, monotony, served.model.dropped_, checked_by(served.model)
    )
    warnings += level_warnings(served.version, orders, loans, options)
    warnings += _unused_codes(book.loans, options)

    indirect = _indirect_directions(served, fitted_to.endings)
    return Trained(
        version=replace(served.version, indirect_directions=indirect),
        parameters=parameters_of(measured.model),
        convergence=convergence,
        metrics=metrics,
        warnings=warnings,
        policy_warnings=policy_warnings(options.policy, metrics, fitted_to.endings.unselected),
        reference=reference,
        monotony=along_all_paths(monotony, indirect),
        orders=orders,
        profile=_profile(served, _rows_of_folds(measured, served), fitted_to.loans),
        evidence=_evidence(evaluation, effects, served.version, fitted_to.endings, options),
        scores=scores,
        fairness=fairness,
        default_curve=fitted_to.default_curve(served.rows) if book.open_loans else None,
    )


def _fit_and_measure(
    book: Book,
    split: Split,
    options: TrainingOptions,
    kept: KeptTable,
    progress: Report,
    scheduler: str | None,
) -> tuple[ModelFit, ModelFit, Measurement]:
    """Return the fit that left out the test rows, the fit to serve, and how the first did.

    The two are the same fit, unless the options ask for a refit on all rows.
    """
    development = book.take(~split.test).rows_to_fit(options)
    model = estimator(options, book.loans)
    of_served = kept.parameters_for(model)
    fitted_at = 0.5 if options.refit else 0.85
    with measuring(model, development, book.take(split.test).endings) as background:
        fit(model, development, part_of(progress, 0, fitted_at), scheduler)
        measured = ModelFit.of(model, development, options.policy, will_serve=not options.refit)
        measurement = background.measure(measured, options)
        served = measured
        if options.refit:
            data = book.rows_to_fit(options)
            report = part_of(progress, fitted_at, 0.95)
            refitted = refit(model, data, options.policy, report, **of_served)
            served = ModelFit.of(refitted, data, options.policy, will_serve=True)
        return measured, served, measurement.result()


def _metrics(evaluation: Evaluation, split: Split, options: TrainingOptions) -> Metrics:
    return {
        **evaluation.metrics,
        "measured_on": "fit_before_refit" if options.refit else "served_fit",
        "split": split.method,
        "since": split.since,
    }


def _fairness(
    evaluation: Evaluation,
    measured: ModelFit,
    loans: TrainingData,
    test: TrainingData,
    options: TrainingOptions,
) -> list[Fairness]:
    fairness = [
        Fairness(feature=name, groups=groups, proxies=find_proxies(loans, name, options.seed))
        for name, groups in evaluation.protected_groups.items()
    ]
    if measured.version.scorer.kind.has_points:
        add_alternatives(fairness, evaluation.mistake_costs, measured.rows, test, options)
    return fairness


def _indirect_directions(served: ModelFit, endings: TrainingData) -> dict[str, int]:
    """A kernel holds no direction, so a derived feature's is the one that it shows alone."""
    risk_signs = {}
    for name in endings.derived_slopes.keys() & set(served.version.model_inputs):
        held = served.monotony.get(name)
        risk_signs[name] = RISK_SIGNS[held.direction] if held else riskier_side(endings, name)
    return indirect_directions(endings.derived_slopes, risk_signs)


def _unused_codes(data: TrainingData, options: TrainingOptions) -> list[Notice]:
    """Warn of each special value that no row has."""

    def occurs(code: str, name: str) -> bool:
        return bool((data.columns[name] == float(code)).any())

    warnings = []
    for name, codes in (options.special_values or {}).items():
        for code in codes:
            if name == "*":
                if not any(occurs(code, number) for number in data.special):
                    warnings.append(notice("unused_special_value.anywhere", code=code))
            elif name in data.special and not occurs(code, name):
                warnings.append(notice("unused_special_value", name, code=code))
    return warnings


def _rows_of_folds(measured: ModelFit, served: ModelFit) -> TrainingData:
    """A refit that keeps the first calibration keeps its out-of-fold scores too."""
    has_own_folds = len(served.model.guarantee_mask_) == len(served.rows)
    return served.rows if has_own_folds else measured.rows


def _profile(served: ModelFit, out_of_fold_rows: TrainingData, loans: TrainingData) -> Profile:
    """The spread of the scores and features in training, against which monitoring finds drift."""
    scorer = served.version.scorer
    is_anonymous = not scorer.kind.holds_training_rows
    # Scores on a model's own rows are sharper than on new ones, and would look like drift.
    model = served.model
    is_counted = out_of_fold_rows.is_unselected[~model.guarantee_mask_]
    scores = Bins.fit(
        "number", model.oof_scores_[is_counted], model.oof_counts_[is_counted], is_anonymous
    )
    return Profile(scores, feature_bins(scorer.encoder.types, loans.unselected, is_anonymous))


def _evidence(
    evaluation: Evaluation,
    effects: SampleEffects,
    version: Artefact,
    endings: TrainingData,
    options: TrainingOptions,
) -> Evidence:
    evidence: Evidence = {**evaluation.evidence, "effects": describe_effects(effects)}
    if card := version.scorecard:
        meanings = {name: options.meanings(name) for name in endings.special}
        evidence["scorecard"] = points_table(card, meanings, endings)
    return evidence


def _scores_to_store(
    measurement: Measurement, served: ModelFit, loans: TrainingData, options: TrainingOptions
) -> StoredScores:
    # A refit that keeps the first calibration has no out-of-fold scores of the test rows.
    has_own_folds = options.refit and len(served.model.oof_scores_) == len(served.rows)
    of_refit = out_of_fold_scores(served.model, served.rows) if has_own_folds else None
    selected = None if loans.is_selected is None else loans.places[loans.is_selected]
    return StoredScores(measurement.test_scores, measurement.out_of_fold, of_refit, selected)
