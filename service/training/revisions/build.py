"""The revision flow, from a claimed job to the version to store. It runs in a child process."""

from dataclasses import replace
from typing import NamedTuple, cast

import polars as pl
from sqlalchemy import Connection

from cssvm.tuned import Report
from service.core.notices import Notice, notice
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.data.snapshots import Snapshot, get_snapshot
from service.models.artefacts import Artefact
from service.models.profiles import StakeProfile
from service.models.record import FitRecord, GuaranteeData, Recalibration, VersionRecord
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.upgrade import FIRST_SAFE_FORMAT
from service.models.versions import NewVersion
from service.platform.db.engine import Database
from service.platform.jobs.queue import ClaimedJob
from service.settings import Settings
from service.training.artefact import with_policy
from service.training.book import Book
from service.training.book_reading import read_book_again
from service.training.data import CostSources
from service.training.evaluation.grades import grade_warnings
from service.training.evaluation.held_out import StoredScores
from service.training.evaluation.leaks import cost_leaks, leaks
from service.training.evaluation.offers import stale_feature_warnings
from service.training.evaluation.policy import policy_warnings
from service.training.evaluation.served import served_warnings
from service.training.evaluation.training_warnings import no_signal
from service.training.fairness import fairness_warnings
from service.training.policy_checks import check_policy
from service.training.recent_applications import add_recent_applications
from service.training.record import checked_version, dropped_options, policy_record, set_warnings
from service.training.references import with_marginal_reference
from service.training.revisions.measuring import MeasuredVersion, measure_revision, regraded
from service.training.revisions.plan import Plan
from service.training.revisions.recalibration.cohort import Cohort, read_cohort
from service.training.revisions.recalibration.evidence import NewLevel
from service.training.revisions.recalibration.scores import ShiftedScores
from service.training.revisions.recalibration.shifting import shifted_version
from service.training.revisions.recalibration.sources import ids_that_set_the_level
from service.training.revisions.rows import later_loans, read_frame, training_snapshot
from service.training.revisions.schemas import RevisionRequest
from service.training.revisions.scores import TrainingScores, read_scores

# These warnings compare the training's own probabilities with the outcomes of its test rows.
OF_THE_OLD_LEVEL = ("drift", "expected_costs_missed")


class _Sources(NamedTuple):
    """What a revision reads from the database, apart from its parent."""

    # The training's data set, its rows and their scores.
    snapshot: Snapshot
    frame: pl.DataFrame
    scores: StoredScores | None
    # The loans for a new guarantee, and what the record says of them.
    later: TrainingData | None = None
    guarantee_data: GuaranteeData | None = None


def build_revision(
    database: Database, claim: ClaimedJob, progress: Report, _: Settings
) -> NewVersion:
    with database.read() as connection:
        plan = _plan_of(connection, claim)
        sources = _read_sources(connection, plan, claim)
    parent_artefact = Registry(database).load(claim.model, plan.parent.version)
    cohort = _read_cohort(database, plan, claim, parent_artefact)
    summary = sources.snapshot.summary
    reading = read_book_again(sources.frame, summary, plan.options, plan.root.loan_ages)
    book = reading.book.with_selected(sources.scores.selected if sources.scores else None)
    data = book.endings
    progress(0.2)

    measured = _inherited(plan, parent_artefact)
    level = None
    if plan.changes_grades or not plan.decides_alike:
        scores = _training_scores(plan, sources, parent_artefact)
        level = _new_level(plan, sources, scores, cohort)
        measured = _measure(plan, sources, _shifted(plan, scores, parent_artefact, level), book)
    progress(0.8)

    directions = plan.parent.monotone or {}
    artefact = with_policy(measured.artefact, book, summary, plan.options, directions)
    artefact = _with_stakes_of_guarantee(artefact, parent_artefact, plan, sources.later)
    if level or _moves_the_margin(artefact, parent_artefact):
        artefact = with_marginal_reference(artefact, book.loans)
    record = _record(plan, sources, artefact, measured, reading.cost_sources)
    if level:
        _add_recalibration(record, artefact, level.record(plan, parent_artefact, artefact))

    of_policy = served_warnings(measured.metrics)
    of_policy += policy_warnings(plan.options.policy, measured.metrics, data.unselected)
    of_policy += check_policy(book.loans, summary, plan.options)
    of_policy += stale_feature_warnings(artefact, book.loans)
    of_policy += grade_warnings(measured.evidence)
    of_policy += fairness_warnings(measured.fairness, plan.options, data)
    if plan.parent.erased_rows:
        of_policy.append(notice("erased_loans", count=plan.parent.erased_rows))
    with database.read() as connection:
        of_policy += dropped_options(connection, claim.model, record)
    add_recent_applications(database, claim.model, artefact, record)
    of_fit = _warnings_of_the_fit(plan.parent, data)
    if level:
        of_fit = [warning for warning in of_fit if warning.code not in OF_THE_OLD_LEVEL]
    set_warnings(record, of_fit, of_policy)
    return checked_version(sources.snapshot.dataset_id, artefact, measured.metrics, record)


def _plan_of(connection: Connection, claim: ClaimedJob) -> Plan:
    fields = dict(claim.request)
    number = fields.pop("version")
    return Plan.of(connection, claim.model, number, RevisionRequest(**fields))


def _read_sources(connection: Connection, plan: Plan, claim: ClaimedJob) -> _Sources:
    snapshot = training_snapshot(connection, plan)
    frame = read_frame(connection, snapshot, snapshot.summary)
    scores = read_scores(connection, plan.root)
    if not plan.dataset:
        return _Sources(snapshot, frame, scores)
    later_snapshot = get_snapshot(connection, plan.dataset, claim.snapshot)
    later = later_loans(connection, plan, later_snapshot, ids_that_set_the_level(connection, plan))
    used = GuaranteeData(dataset=plan.dataset, snapshot=later_snapshot.sequence, rows=len(later))
    return _Sources(snapshot, frame, scores, later, used)


def _read_cohort(
    database: Database, plan: Plan, claim: ClaimedJob, parent_artefact: Artefact
) -> Cohort | None:
    """The loans for a new recalibration, if it needs any."""
    if not plan.recalibrate or plan.recalibrate.bad_rate:
        return None
    name = plan.recalibrate.dataset
    with database.snapshot() as connection:
        sequence = claim.snapshot if claim.dataset == name else None
        later = get_snapshot(connection, name, sequence) if name else None
        return read_cohort(connection, plan, parent_artefact, later)


def _inherited(plan: Plan, parent_artefact: Artefact) -> MeasuredVersion:
    """If no decision changes, the parent's rule and figures stand."""
    parent = plan.parent
    return MeasuredVersion(parent_artefact, parent.metrics, parent.evidence, parent.fairness or [])


def _training_scores(plan: Plan, sources: _Sources, parent_artefact: Artefact) -> TrainingScores:
    """They and their model are as trained, so that no recalibration is counted twice."""
    trained = parent_artefact
    if plan.inherited_shift:
        trained = shifted_version(parent_artefact, -plan.inherited_shift)
    summary = sources.snapshot.summary
    as_fitted = read_book_again(sources.frame, summary, plan.fit_options, plan.root.loan_ages).book
    return TrainingScores(plan.root, plan.fit_options, trained, as_fitted, sources.scores)


def _new_level(
    plan: Plan, sources: _Sources, scores: TrainingScores, cohort: Cohort | None
) -> NewLevel | None:
    if cohort:
        return NewLevel.of_loans(cohort, scores.served, plan.options.seed)
    if plan.recalibrate and plan.recalibrate.bad_rate:
        return NewLevel.of_rate(plan.recalibrate.bad_rate, scores, sources.frame)
    return None


def _shifted(
    plan: Plan, scores: TrainingScores, parent_artefact: Artefact, level: NewLevel | None
) -> ShiftedScores:
    if level:
        return ShiftedScores(scores, shifted_version(scores.served, level.shift), level.shift)
    return ShiftedScores(scores, parent_artefact, plan.inherited_shift)


def _measure(plan: Plan, sources: _Sources, scores: ShiftedScores, book: Book) -> MeasuredVersion:
    if plan.decides_alike and plan.parent.evidence:
        evidence = regraded(plan.parent.evidence, scores, book)
        return _inherited(plan, scores.served)._replace(evidence=evidence)
    return measure_revision(plan, scores, book, sources.later)


def _with_stakes_of_guarantee(
    artefact: Artefact, parent: Artefact, plan: Plan, later: TrainingData | None
) -> Artefact:
    """A guarantee holds at the costs of the later loans that tested it."""
    if plan.decides_alike and plan.parent.guarantee_data:
        return replace(artefact, limit_stakes=parent.limit_stakes)
    if artefact.limit_stakes and later is not None and later.quoted.any():
        return replace(artefact, limit_stakes=StakeProfile.fit(later))
    return artefact


def _moves_the_margin(artefact: Artefact, parent: Artefact) -> bool:
    return artefact.rule != parent.rule or artefact.overlay.adjust != parent.overlay.adjust


def _record(
    plan: Plan, sources: _Sources, artefact: Artefact, measured: MeasuredVersion, costs: CostSources
) -> VersionRecord:
    fit = cast(FitRecord, plan.parent.model_dump(include=set(FitRecord.__annotations__)))
    fit["data"]["cost_sources"] = costs  # erased rows no longer count
    # A guarantee and `refit` exclude each other, and the stored options must be a valid request.
    refit = plan.fit_options.refit and not plan.options.policy.guaranteed
    options = plan.options.model_copy(update={"refit": refit})
    record: VersionRecord = {
        **fit,
        **policy_record(artefact, options, measured.evidence, measured.fairness),
        "derived_from": plan.parent.version,
        "fitted_in": plan.root.version,
    }
    guarantee_data = plan.parent.guarantee_data if plan.decides_alike else sources.guarantee_data
    if guarantee_data:
        record["guarantee_data"] = guarantee_data
    if plan.parent.recalibration:
        record["recalibration"] = plan.parent.recalibration
    if card := artefact.scorecard:
        table = record["evidence"]["scorecard"].copy()
        table["base_points"] = card.base_points
        table["reference"] = card.reference
        record["evidence"] = {**record["evidence"], "scorecard": table}
    return record


def _add_recalibration(record: VersionRecord, artefact: Artefact, done: Recalibration) -> None:
    record["recalibration"] = done
    record["calibration"]["intercept"] = artefact.scorer.calibration.intercept


def _warnings_of_the_fit(parent: Version, data: TrainingData) -> list[Notice]:
    """The parent's. But new costs may leak where the old ones did not, or the reverse."""
    # Those of the policy come last.
    inherited = parent.notices[: len(parent.notices) - len(parent.policy_warnings or ())]
    if parent.artefact_format < FIRST_SAFE_FORMAT:
        return _with_blockers_judged(parent, inherited, data)
    return [warning for warning in inherited if warning.key != "leak.cost"] + cost_leaks(data)


def _with_blockers_judged(
    parent: Version, inherited: list[Notice], data: TrainingData
) -> list[Notice]:
    """An earlier release's warnings have no codes, so only their texts show which are repeats."""
    metrics = parent.metrics
    bad = round(metrics["rows"] * (metrics["bad_rate"] or 0))
    blockers = leaks(data) + no_signal(metrics["auc"], min(bad, metrics["rows"] - bad))
    repeats = list(blockers)
    if parent.policy_warnings is None:  # the first release did not set them apart
        repeats += policy_warnings(Policy(**parent.options["policy"]), metrics, data)
    texts = {warning.text for warning in repeats}
    return blockers + [warning for warning in inherited if warning.text not in texts]
