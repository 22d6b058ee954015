"""Placing a revision's limits, and measuring its policy on the training's test rows."""

from dataclasses import replace
from typing import NamedTuple

from cssvm.tuned import FittedRule
from service.core.errors import InvalidInput
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.evidence import Evidence, Fairness
from service.models.metrics import Metrics
from service.training.book import Book
from service.training.evaluation.actions import under_policy
from service.training.evaluation.effects import describe_effects, effects_of
from service.training.evaluation.evaluate import Evaluation, evaluate
from service.training.evaluation.grades import grade_figures
from service.training.evaluation.held_out import OutOfFoldScores
from service.training.evaluation.offers import offer_figures
from service.training.evaluation.served import served_figures
from service.training.limits import place_limits
from service.training.revisions.plan import Plan
from service.training.revisions.recalibration.scores import ShiftedScores


class MeasuredVersion(NamedTuple):
    # It has the rule to serve.
    artefact: Artefact
    metrics: Metrics
    evidence: Evidence | None
    fairness: list[Fairness]


def measure_revision(
    plan: Plan, scores: ShiftedScores, book: Book, later: TrainingData | None
) -> MeasuredVersion:
    """`book` is the training's under the new policy, and `later` are for a guarantee."""
    policy = plan.options.policy
    measured = under_policy(scores.served, book.loans.take(~scores.is_test))
    measured_rule = _measured_rule(policy, measured, scores, book, later)
    measured = replace(measured, rule=measured_rule.rule)

    served = measured
    if scores.was_refitted:
        served = under_policy(scores.served, book.loans)
        served = replace(served, rule=_refitted_rule(policy, served, scores, book, later).rule)

    test = book.take(scores.is_test).endings
    held_out = scores.of_test_rows()
    at_level = scores.at_level(test, held_out.assessment.log_odds)
    evaluation = evaluate(measured, held_out, measured_rule, at_level, policy, plan.options.seed)
    metrics = _metrics(plan, evaluation)
    if plan.is_recalibrated:
        metrics["reweighted"] = True
    metrics["served"] = served_figures(
        served, evaluation.decisions, test, scores.was_refitted, scores.stored_refit()
    )
    if policy.offers:
        if scores.was_refitted:  # no stored score is of a test row on other terms
            measured = replace(measured, scorer=scores.measured_scorer())
        metrics["offers"] = offer_figures(
            measured, plan.options.cost_formula, at_level, evaluation.decisions
        )
    return MeasuredVersion(
        served,
        metrics,
        _evidence(plan, evaluation, scores.served, book),
        _fairness(plan, evaluation),
    )


def regraded(earlier: Evidence, scores: ShiftedScores, book: Book) -> Evidence:
    """The parent's evidence, with the figures of the new policy's grades."""
    evidence = _without_grades(earlier)
    if grades := book.loans.overlay.grades:
        assessment = scores.of_test_rows().assessment
        test = scores.at_level(book.take(scores.is_test).endings, assessment.log_odds)
        evidence["grades"] = grade_figures(grades, assessment.probability_negative, test)
    return evidence


def _without_grades(earlier: Evidence) -> Evidence:
    evidence = earlier.copy()
    evidence.pop("grades", None)
    return evidence


def _measured_rule(
    policy: Policy,
    version: Artefact,
    scores: ShiftedScores,
    book: Book,
    later: TrainingData | None,
) -> FittedRule:
    """The rule for the fit that left out the test rows."""
    if not policy.limits:
        return FittedRule(policy.for_library().unconstrained_rule)
    if later and scores.was_refitted:  # no stored score is of the later loans
        version = replace(version, scorer=scores.measured_scorer())
    will_serve = not scores.was_refitted
    out_of_fold = scores.of_measured_fit()
    rows = scores.rows_of(out_of_fold, book)
    return _place_limits(policy, version, rows, out_of_fold, later, will_serve)


def _refitted_rule(
    policy: Policy,
    version: Artefact,
    scores: ShiftedScores,
    book: Book,
    later: TrainingData | None,
) -> FittedRule:
    """The rule for a served model that was refitted on all rows."""
    if not policy.limits:
        return FittedRule(policy.for_library().unconstrained_rule)
    # Out-of-fold scores only plan a guarantee's test, so the measured fit's will do.
    out_of_fold = replace(scores.of_measured_fit(), in_sample=None) if later else scores.of_refit()
    rows = scores.rows_of(out_of_fold, book)
    return _place_limits(policy, version, rows, out_of_fold, later, will_serve=True)


def _place_limits(
    policy: Policy,
    version: Artefact,
    rows: TrainingData,
    out_of_fold: OutOfFoldScores,
    later: TrainingData | None,
    will_serve: bool,
) -> FittedRule:
    if rows.good.all() or not rows.good.any():
        outcome = "bad" if rows.good.any() else "good"
        raise InvalidInput(
            f"All the {outcome} loans that the model was fitted to were erased; train anew."
        )
    return place_limits(policy, version, rows, out_of_fold, later, will_serve)


def _metrics(plan: Plan, evaluation: Evaluation) -> Metrics:
    of_training = plan.root.metrics
    return {
        **evaluation.metrics,
        "measured_on": of_training["measured_on"],
        "split": of_training["split"],
        "since": of_training["since"],
    }


def _evidence(plan: Plan, evaluation: Evaluation, artefact: Artefact, book: Book) -> Evidence:
    """The effects and the table of points belong to the fit, so they stay as they were."""
    if plan.parent.evidence:
        return {**_without_grades(plan.parent.evidence), **evaluation.evidence}
    # The parent is from before records had evidence.
    effects = effects_of(artefact, artefact.reference, book.loans, plan.options.seed)
    return {**evaluation.evidence, "effects": describe_effects(effects)}


def _fairness(plan: Plan, evaluation: Evaluation) -> list[Fairness]:
    """The alternatives were measured under another policy, and so are left out."""
    return [
        Fairness(
            feature=earlier["feature"],
            groups=evaluation.protected_groups[earlier["feature"]],
            proxies=earlier["proxies"],
        )
        for earlier in plan.parent.fairness or ()
    ]
