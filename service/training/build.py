"""The training flow, from a claimed job to the version to store. It runs in a child process."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any
from warnings import catch_warnings

import polars as pl
from pydantic import ValidationError
from sklearn.exceptions import ConvergenceWarning
from sqlalchemy import Connection

from cssvm.scoring import round_outwards
from cssvm.tuned import Report, part_of
from service.datasets.snapshots import Snapshot, as_frames, get_snapshot, read_rows
from service.db.engine import Database
from service.domain.errors import InvalidInput, NotFound
from service.domain.formulas import CostFormula
from service.domain.training_data import TrainingData
from service.evaluation.effects import riskier_side
from service.ingest.feature_warnings import CODES
from service.ingest.frames import as_record, without_missing
from service.ingest.summary import Summary
from service.jobs.queue import Claim
from service.models.artefacts import Artefact, CodedReason
from service.models.manifest import pack
from service.models.record import Provenance
from service.models.versions import NewVersion, find_model, get_version
from service.settings import Settings
from service.training.data import read_training_data
from service.training.descriptions import costs_assumed
from service.training.pipeline import Trained, train
from service.training.record import build_record
from service.training.schemas import ReasonCode, TrainingOptions

SAFEGUARDS = ("labels", "cost_formula", "weight_feature")
BY_FEATURE = ("monotone", "special_values", "reason_codes")


def build_version(
    database: Database, claim: Claim, progress: Report, settings: Settings
) -> NewVersion:
    try:
        options = TrainingOptions(**claim.request)
    except ValidationError:
        raise InvalidInput("The worker is older than this job's options; upgrade it.") from None
    with database.read() as connection:
        snapshot = get_snapshot(connection, claim.dataset, claim.snapshot)
        data, provenance = _read(connection, snapshot, options)
        dropped = _dropped_options(connection, options)
    with catch_warnings(action="ignore", category=ConvergenceWarning):  # the record says so
        trained = train(data, options, part_of(progress, 0.02, 0.99), settings.dask_scheduler)
    artefact = _artefact(trained, data, snapshot.summary, options)
    at_upload = {
        name: text
        for name, text in snapshot.summary.feature_warnings.items()
        if not (name in data.special and CODES in text)
    }
    warnings = [at_upload[name] for name in data.types if name in at_upload]
    warnings += trained.warnings + dropped
    record = build_record(trained, artefact, provenance, options, warnings, data.types)
    return NewVersion(snapshot.dataset_id, pack(artefact), trained.metrics, record)


def _read(
    connection: Connection, snapshot: Snapshot, options: TrainingOptions
) -> tuple[TrainingData, Provenance]:
    digest = hashlib.sha256()

    def hashed_rows() -> Iterator[Sequence]:
        for _, row in read_rows(connection, snapshot):
            digest.update(json.dumps(as_record(row), sort_keys=True).encode() + b"\n")
            yield row

    types = snapshot.summary.types
    frame = without_missing(pl.concat(as_frames(hashed_rows(), types)), snapshot.summary.rules)
    data, counts = read_training_data(frame, types, options)
    return data, {
        "dataset": snapshot.name,
        "snapshot": snapshot.sequence,
        "sha256": digest.hexdigest(),
        "rows": len(data),
        "good": int(data.good.sum()),
        "bad": int((~data.good).sum()),
        "without_outcome": counts.without_outcome,
        "cost_sources": counts.cost_sources,
    }


def _dropped_options(connection: Connection, options: TrainingOptions) -> list[str]:
    """A warning if the live version has safeguards that this request leaves out."""
    try:
        live = find_model(connection, options.model).active_version
    except NotFound:
        return []
    if live is None:
        return []

    def safeguards(given: dict[str, Any]) -> set[str]:
        named = {name: given.get(name) for name in SAFEGUARDS}
        named |= {f"policy.{name}": given["policy"].get(name) for name in ("limits", "referral")}
        excluded = {f"the exclusion of {name!r}" for name in given["exclude"]}
        held = {
            f"{option} for {name!r}" for option in BY_FEATURE for name in given.get(option) or ()
        }
        named["a guarantee"] = (named["policy.limits"] or {}).get("confidence")
        return excluded | held | {name for name, value in named.items() if value}

    before = get_version(connection, options.model, live).options
    lost = ", ".join(sorted(safeguards(before) - safeguards(options.model_dump())))
    return [f"Version {live} was live with {lost}, which this training left out."] if lost else []


def _artefact(
    trained: Trained, data: TrainingData, summary: Summary, options: TrainingOptions
) -> Artefact:
    formula = options.cost_formula.model_dump() if options.cost_formula else None
    inputs = CostFormula(**formula).inputs if formula else set()
    rules = {name: summary.rules[name] for name in summary.types}
    if options.svm.kernel == "scorecard":  # which holds no applicant's own number
        rules = {n: replace(r, largest=round_outwards(r.largest, 1)) for n, r in rules.items()}
    return Artefact(
        scorer=trained.scorer,
        rule=trained.rule,
        cost_formula=formula,
        formula_inputs={name: summary.types[name] or "number" for name in inputs},
        unused=sorted({*summary.types, *summary.ignored} - trained.scorer.encoder.types.keys()),
        mapped={field: name for field, name in summary.mapped.items() if name not in summary.types},
        limit_costs=costs_assumed(trained.rule, options.policy, data),
        labels=options.labels or {},
        reference=trained.reference,
        profile=trained.profile,
        input_rules=rules,
        special_values={name: options.meanings(name) for name in data.special},
        reason_codes={
            name: _coded_reason(name, each, data, trained)
            for name, each in (options.reason_codes or {}).items()
        },
    )


def _coded_reason(
    name: str, given: ReasonCode, data: TrainingData, trained: Trained
) -> CodedReason:
    """A text is taken to be of the side on which the feature is held, or else is riskier alone."""
    if held := trained.monotony.get(name):
        is_either_side = held.direction == "free" and data.types[name] == "number"
        return CodedReason(given.code, None if is_either_side else given.text)
    return CodedReason(
        given.code, given.text, riskier_side(data, name) if name in data.types else 0
    )
