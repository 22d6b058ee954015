"""From a claimed job to the version that it should store."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from cssvm.tuned import Report, part_of
from service.datasets.snapshots import get_snapshot, read_records
from service.db.engine import Database
from service.domain.errors import InvalidInput, NotFound
from service.domain.formulas import CostFormula
from service.domain.training_data import TrainingData
from service.ingest.summary import Summary
from service.jobs.queue import Claim
from service.models.artefacts import FORMAT, Artefact, pack
from service.models.versions import NewVersion, find_model, get_version
from service.training.data import read_training_data
from service.training.pipeline import Trained, train
from service.training.rule_description import costs_assumed, describe_rule
from service.training.schemas import TrainingOptions

SOFTWARE = ("cssvm", "numpy", "scipy", "numba", "scikit-learn")
COST_WEIGHTING = {
    "exact": "Each applicant's own cost of a wrong decision, scaled to mean 1.",
    "tempered": (
        "Each applicant's own cost of a wrong decision, divided by the sum of both such costs as "
        "estimated from the features; of that share, or of 0.01 if more, the square root, scaled "
        "to mean 1."
    ),
}


def build_version(
    database: Database, job: Claim, report: Report, scheduler: str | None = None
) -> NewVersion:
    try:
        options = TrainingOptions(**job.request)
    except ValidationError:
        raise InvalidInput("The worker is older than this job's options; upgrade it.") from None
    with database.read() as connection:
        snapshot = get_snapshot(connection, job.dataset, job.snapshot)
        records = (record for _, record in read_records(connection, snapshot))
        data, provenance = read_training_data(records, snapshot.summary.types, options)
        dropped = _dropped_options(connection, options)
    trained = train(data, options, part_of(report, 0.02, 0.99), scheduler)
    artefact = _artefact(trained, data, snapshot.summary, options)
    feature_warnings = snapshot.summary.feature_warnings
    record: dict[str, Any] = {
        "data": {"dataset": job.dataset, "snapshot": job.snapshot, **asdict(provenance)},
        "features": [{"name": name, "type": kind} for name, kind in data.types.items()],
        "unused": artefact.unused,
        "options": options.model_dump(),
        "cost_weighting": _cost_weighting(trained.parameters),
        "parameters": trained.parameters,
        "convergence": trained.convergence,
        "calibration": asdict(trained.scorer.calibration),
        "policy": options.policy.model_dump(exclude_none=True),
        "decision_rule": describe_rule(trained.rule, options.policy, artefact.limit_costs),
        "cost_formula": artefact.cost_formula,
        "software": {
            "python": platform.python_version(),
            **{name: version(name) for name in SOFTWARE},
        },
        "evidence": trained.evidence,
        "artefact_format": FORMAT,
        "warnings": [feature_warnings[name] for name in data.types if name in feature_warnings]
        + trained.warnings
        + dropped,
    }
    return NewVersion(snapshot.dataset_id, pack(artefact), trained.metrics, record)


def _dropped_options(connection: Connection, options: TrainingOptions) -> list[str]:
    """A warning if the live version has safeguards that this request leaves out."""
    try:
        live = find_model(connection, options.model).active_version
    except NotFound:
        return []
    if live is None:
        return []

    def safeguards(given: dict[str, Any]) -> set[str]:
        named = {name: given.get(name) for name in ("labels", "cost_formula")}
        named |= {f"policy.{name}": given["policy"].get(name) for name in ("limits", "referral")}
        excluded = {f"the exclusion of {name!r}" for name in given["exclude"]}
        return excluded | {name for name, value in named.items() if value}

    before = get_version(connection, options.model, live).model_dump()["options"]
    lost = ", ".join(sorted(safeguards(before) - safeguards(options.model_dump())))
    return [f"Version {live} was live with {lost}, which this training left out."] if lost else []


def _cost_weighting(parameters: dict[str, Any]) -> str:
    weighting, tilt = COST_WEIGHTING[parameters["costs"]], parameters["chosen"].get("tilt", 1)
    if tilt == 1:
        return weighting
    return f"{weighting} Then times {tilt:g} for bad applicants, and scaled to mean 1 again."


def _artefact(
    trained: Trained, data: TrainingData, summary: Summary, options: TrainingOptions
) -> Artefact:
    formula = options.cost_formula.model_dump() if options.cost_formula else None
    inputs = CostFormula(**formula).inputs if formula else set()
    return Artefact(
        trained.scorer,
        trained.rule,
        formula,
        {name: summary.types[name] or "number" for name in inputs},
        sorted({*summary.types, *summary.ignored} - trained.scorer.encoder.types.keys()),
        {field: name for field, name in summary.mapped.items() if name not in summary.types},
        costs_assumed(trained.rule, options.policy, data),
        options.labels or {},
        trained.reference,
        trained.profile,
    )
