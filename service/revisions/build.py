"""The revision flow, from a claimed job to the version to store. It runs in a child process."""

import hashlib
from typing import Any, cast
from warnings import catch_warnings

from sklearn.exceptions import ConvergenceWarning
from sqlalchemy import Connection

from cssvm.limits import DecisionRule
from cssvm.tuned import Report
from service.datasets.snapshots import get_snapshot
from service.db.engine import Database
from service.domain.errors import Unavailable
from service.domain.policy import Policy
from service.domain.training_data import TrainingData
from service.evaluation.effects import ROWS, describe_effects, effects_of
from service.evaluation.evaluate import evaluate
from service.evaluation.held_out import HeldOutScores
from service.evaluation.limits import policy_warnings
from service.jobs.queue import Claim, read_file
from service.models.artefacts import Artefact
from service.models.manifest import pack
from service.models.metrics import Metrics
from service.models.record import VersionRecord
from service.models.registry import Registry
from service.models.schemas import Version
from service.models.versions import NewVersion, find_model, get_version
from service.revisions.plan import Plan
from service.revisions.refits import Refits
from service.revisions.rows import later_loans, read_frame, training_snapshot
from service.revisions.schemas import RevisionRequest
from service.settings import Settings
from service.training.artefact import with_policy
from service.training.data import read_training_data
from service.training.fairness import fairness_warnings
from service.training.inheritance import dropped_safeguards
from service.training.overlay_checks import check_overlay
from service.training.record import policy_record

# What a revision's record takes from its parent's unchanged.
INHERITED = {
    *("data", "features", "unused", "cost_weighting", "parameters", "convergence", "calibration"),
    *("monotone", "monotone_chosen_by", "evidence", "software", "fairness"),
}


def build_revision(database: Database, claim: Claim, progress: Report, _: Settings) -> NewVersion:
    fields = dict(claim.request)
    with database.read() as connection:
        plan = Plan.of(connection, claim.model, fields.pop("version"), RevisionRequest(**fields))
        snapshot, options, parent = training_snapshot(connection, plan), plan.options, plan.parent
        frame, stored = (
            read_frame(connection, snapshot, snapshot.summary),
            _scores(connection, plan),
        )
        number = find_model(connection, claim.model).active_version or parent.version
        live, later = get_version(connection, claim.model, number), None
        if plan.dataset:
            later_snapshot = get_snapshot(connection, plan.dataset, claim.snapshot)
            later = later_loans(connection, plan, later_snapshot)
    artefact = Registry(database).load(claim.model, parent.version)
    data, counts = read_training_data(frame, snapshot.summary.types, options)
    record: dict[str, Any] = parent.model_dump(include=INHERITED)
    record["data"] |= {"cost_sources": counts.cost_sources}
    progress(0.2)

    if plan.decides_alike:
        rule, metrics = artefact.rule, dict[str, Any](parent.metrics)
        record |= parent.model_dump(include={"guarantee_data"})
    else:
        as_fitted, _counts = read_training_data(frame, snapshot.summary.types, plan.fit_options)
        refits = Refits(plan.root, plan.fit_options, artefact.scorer, as_fitted, data, stored)
        rule, metrics = _measure(plan, refits, artefact, later, record)
        progress(0.8)
    if later:
        used = {"dataset": plan.dataset, "snapshot": claim.snapshot, "rows": len(later)}
        record["guarantee_data"] = used

    revised = with_policy(artefact, rule, data, snapshot.summary, options, parent.monotone or {})
    of_policy = policy_warnings(options.policy, metrics, data) + check_overlay(
        data, snapshot.summary
    )
    of_policy += fairness_warnings(record.get("fairness", []), options, data)
    if parent.erased_rows:
        of_policy.append(
            f"{parent.erased_rows:,} of the training's loans have been erased since. The fit is as "
            "it was, and any new metrics and limits rest on the others."
        )
    # The live version too, or a second revision would hide from an approver what the first dropped.
    for each in {each.version: each for each in (live, parent)}.values():
        if lost := dropped_safeguards(each.options, options):
            of_policy.append(f"Version {each.version} has {lost}, which this revision left out.")
    record |= policy_record(revised, options)
    record["options"]["refit"] = plan.fit_options.refit and not options.policy.guaranteed
    record |= {
        "derived_from": parent.version,
        "fitted_in": plan.root.version,
        "warnings": _warnings_of_the_fit(parent, data) + of_policy,
        "policy_warnings": of_policy,
    }
    return NewVersion(
        snapshot.dataset_id, pack(revised), cast(Metrics, metrics), cast(VersionRecord, record)
    )


def _measure(
    plan: Plan,
    refits: Refits,
    artefact: Artefact,
    later: TrainingData | None,
    record: dict[str, Any],
) -> tuple[DecisionRule, dict[str, Any]]:
    """The rule to serve, and its metrics. The `record` gets the new evidence."""
    options, data = plan.options, refits.as_revised
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the record says so
        scores = refits.test_scores()
        measured, served = refits.rules(options.policy, later)
    test = data.take(refits.is_test)
    metrics, evidence, groups = evaluate(scores, measured, test, options.policy, options.seed)
    metrics |= {name: plan.root.metrics.get(name) for name in ("measured_on", "split", "since")}
    earlier = record.get("evidence") or _effects(artefact, data, options.seed)
    record["evidence"] = earlier | evidence
    # The alternatives were measured under another policy, and so are left out.
    for each in record.get("fairness", []):
        each["groups"] = groups[each["feature"]]
        each.pop("alternatives", None)
    return served.rule, metrics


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


def _warnings_of_the_fit(parent: Version, data: TrainingData) -> list[str]:
    of_policy = parent.policy_warnings
    if of_policy is None:  # an earlier release did not set them apart
        of_policy = policy_warnings(Policy(**parent.options["policy"]), dict(parent.metrics), data)
    return [each for each in parent.warnings if each not in of_policy]
