"""The revision flow, from a claimed job to the version to store. It runs in a child process."""

import hashlib
from dataclasses import replace
from typing import Any, cast
from warnings import catch_warnings

from sklearn.exceptions import ConvergenceWarning
from sqlalchemy import Connection

from cssvm.tuned import Report
from service.core.errors import Unavailable
from service.core.notices import Notice, notice
from service.core.policy import Policy
from service.core.training_data import TrainingData
from service.data.snapshots import get_snapshot
from service.models.artefacts import Artefact
from service.models.manifest import FIRST_SAFE_FORMAT, pack
from service.models.metrics import Metrics
from service.models.record import VersionRecord
from service.models.registry import Registry
from service.models.safeguards import Record, lost_options
from service.models.schemas import Version
from service.models.versions import NewVersion, find_model, stored_record
from service.platform.db.engine import Database
from service.platform.jobs.queue import ClaimedJob, read_file
from service.settings import Settings
from service.training.artefact import with_policy
from service.training.data import read_training_data
from service.training.evaluation.effects import ROWS, describe_effects, effects_of
from service.training.evaluation.evaluate import evaluate
from service.training.evaluation.held_out import HeldOutScores
from service.training.evaluation.leaks import cost_leaks, leaks
from service.training.evaluation.limits import policy_warnings
from service.training.evaluation.training_warnings import no_signal
from service.training.fairness import fairness_warnings
from service.training.policy_checks import check_policy
from service.training.record import policy_record, warnings_record
from service.training.revisions.plan import Plan
from service.training.revisions.refits import Refits
from service.training.revisions.rows import later_loans, read_frame, training_snapshot
from service.training.revisions.schemas import RevisionRequest

# What a revision's record takes from its parent's unchanged.
INHERITED = {
    *("data", "features", "unused", "cost_weighting", "parameters", "convergence", "calibration"),
    *("monotone", "monotone_chosen_by", "evidence", "software", "fairness", "protected_by_name"),
}


def build_revision(
    database: Database, claim: ClaimedJob, progress: Report, _: Settings
) -> NewVersion:
    fields = dict(claim.request)
    with database.read() as connection:
        plan = Plan.of(connection, claim.model, fields.pop("version"), RevisionRequest(**fields))
        snapshot, options, parent = training_snapshot(connection, plan), plan.options, plan.parent
        frame, stored = (
            read_frame(connection, snapshot, snapshot.summary),
            _scores(connection, plan),
        )
        later = None
        if plan.dataset:
            later_snapshot = get_snapshot(connection, plan.dataset, claim.snapshot)
            later = later_loans(connection, plan, later_snapshot)
    artefact = Registry(database).load(claim.model, parent.version)
    data, counts = read_training_data(frame, snapshot.summary.types, options)
    record: dict[str, Any] = parent.model_dump(include=INHERITED)
    record["data"] |= {"cost_sources": counts.cost_sources}
    progress(0.2)

    if plan.decides_alike:
        fitted, metrics = artefact, dict[str, Any](parent.metrics)
        record |= parent.model_dump(include={"guarantee_data"})
    else:
        as_fitted, _counts = read_training_data(frame, snapshot.summary.types, plan.fit_options)
        refits = Refits(plan.root, plan.fit_options, artefact, as_fitted, data, stored)
        fitted, metrics = _measure(plan, refits, artefact, later, record)
        progress(0.8)
    if later:
        used = {"dataset": plan.dataset, "snapshot": claim.snapshot, "rows": len(later)}
        record["guarantee_data"] = used

    revised = with_policy(fitted, data, snapshot.summary, options, parent.monotone or {})
    record |= policy_record(revised, options)
    record["options"]["refit"] = plan.fit_options.refit and not options.policy.guaranteed
    record |= {"derived_from": parent.version, "fitted_in": plan.root.version}

    of_policy = policy_warnings(options.policy, metrics, data)
    of_policy += check_policy(data, snapshot.summary, options)
    of_policy += fairness_warnings(record.get("fairness", []), options, data)
    if parent.erased_rows:
        of_policy.append(notice("erased_loans", count=parent.erased_rows))
    with database.read() as connection:
        of_policy += _dropped_options(connection, parent, record)
    record |= warnings_record(_warnings_of_the_fit(plan, data), of_policy)
    return NewVersion(
        snapshot.dataset_id, pack(revised), cast(Metrics, metrics), cast(VersionRecord, record)
    )


def _measure(
    plan: Plan,
    refits: Refits,
    artefact: Artefact,
    later: TrainingData | None,
    record: dict[str, Any],
) -> tuple[Artefact, dict[str, Any]]:
    """The version to serve, and its metrics. The `record` gets the new evidence."""
    options, data = plan.options, refits.as_revised
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the record says so
        scores = refits.test_scores()
        measured, served = refits.rules(options.policy, later)
    test = data.take(refits.is_test)
    version = replace(refits.measured_version, rule=measured.rule)
    metrics, evidence, groups = evaluate(
        version, scores, measured, test, options.policy, options.seed
    )
    metrics |= {name: plan.root.metrics.get(name) for name in ("measured_on", "split", "since")}
    earlier = record.get("evidence") or _effects(artefact, data, options.seed)
    record["evidence"] = earlier | evidence
    # The alternatives were measured under another policy, and so are left out.
    for each in record.get("fairness", []):
        each["groups"] = groups[each["feature"]]
        each.pop("alternatives", None)
    return replace(refits.served_version, rule=served.rule), metrics


def _scores(connection: Connection, plan: Plan) -> HeldOutScores | None:
    if not (sha256 := plan.root.test_scores_sha256):
        return None
    content = read_file(connection, plan.root.job_id) or b""
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Unavailable(
            f"The test scores of version {plan.root.version} do not match their hash; "
            "restore a backup."
        )
    return HeldOutScores.unpack(content)


def _effects(artefact: Artefact, data: TrainingData, seed: int) -> dict[str, Any]:
    """For a version from before records had evidence."""
    reference, sample = artefact.attribution.reference, data.sample(ROWS, seed)
    return {
        "effects": describe_effects(
            effects_of(artefact.scorer, reference, artefact.rule.by_sign, sample)
        )
    }


def _dropped_options(connection: Connection, parent: Version, record: Record) -> list[Notice]:
    """Beside the live version too, or a second revision would hide what the first dropped."""
    live = find_model(connection, parent.model).active_version or parent.version
    return [
        notice("drops_option.revision", version=number, lost=lost)
        for number in dict.fromkeys([live, parent.version])
        if (lost := lost_options(stored_record(connection, parent.model, number), record))
    ]


def _warnings_of_the_fit(plan: Plan, data: TrainingData) -> list[Notice]:
    """The parent's. But new costs may leak where the old ones did not, or the reverse."""
    parent = plan.parent
    # Those of the policy come last.
    inherited = parent.notices[: len(parent.notices) - len(parent.policy_warnings or ())]
    if parent.artefact_format < FIRST_SAFE_FORMAT:
        return _with_blockers_judged(parent, inherited, data)
    return [each for each in inherited if each.key != "leak.cost"] + cost_leaks(data)


def _with_blockers_judged(
    parent: Version, inherited: list[Notice], data: TrainingData
) -> list[Notice]:
    """An earlier release's warnings have no codes, so only their texts show which are repeats."""
    metrics = parent.metrics
    bad = round(metrics["rows"] * (metrics["bad_rate"] or 0))
    blockers = leaks(data) + no_signal(metrics["auc"] or 1, min(bad, metrics["rows"] - bad))
    repeats = list(blockers)
    if parent.policy_warnings is None:  # the first release did not set them apart
        repeats += policy_warnings(Policy(**parent.options["policy"]), dict(metrics), data)
    texts = {each.text for each in repeats}
    return blockers + [each for each in inherited if each.text not in texts]
