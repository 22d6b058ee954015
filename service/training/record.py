"""Writing a new version's record. A training and a revision write its policy part alike."""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, cast

from pydantic import ConfigDict, TypeAdapter
from sqlalchemy import Connection

from service.core.errors import NotFound
from service.core.notices import Notice, as_warnings, notice
from service.core.training_data import TrainingData
from service.models.artefacts import Artefact
from service.models.evidence import Evidence, Fairness
from service.models.manifest import FORMAT, pack
from service.models.metrics import Metrics
from service.models.record import (
    FitRecord,
    ModelFeature,
    PolicyRecord,
    Provenance,
    RequestedPolicy,
    VersionRecord,
)
from service.models.safeguards import lost_options
from service.models.upgrade import with_limit_method
from service.models.versions import NewVersion, find_model, stored_record
from service.training.descriptions import describe_rule, describe_weighting
from service.training.pipeline import Trained
from service.training.schemas import TrainingOptions

# Built on import, so that a worker's fork server does it once for all jobs.
RECORD_AND_METRICS = TypeAdapter(
    tuple[VersionRecord, Metrics], config=ConfigDict(strict=True, extra="forbid")
)

SOFTWARE = ("cssvm", "numpy", "scipy", "numba", "scikit-learn")
# The warnings that are blockers too.
BLOCKING = ("leak", "no_signal", "open_loans", "selected_sample", "offer_mispriced")


def fit_record(
    trained: Trained,
    artefact: Artefact,
    data: TrainingData,
    provenance: Provenance,
    protected_by_name: list[str],
) -> FitRecord:
    calibration = artefact.scorer.calibration
    record: FitRecord = {
        "data": provenance,
        "features": [_feature(name, data) for name in data.types],
        "unused": artefact.unused,
        "cost_weighting": describe_weighting(trained.parameters),
        "parameters": trained.parameters,
        "convergence": trained.convergence,
        "calibration": {
            "score": calibration.score,
            "log_ratio": calibration.log_ratio,
            "intercept": calibration.intercept,
            "knots": list(calibration.knots),
            "bends": list(calibration.bends),
        },
        "software": {
            "python": platform.python_version(),
            **{name: version(name) for name in SOFTWARE},
        },
    }
    if artefact.scorer.kind.has_points:
        monotony = trained.monotony
        record["monotone"] = {name: held.direction for name, held in monotony.items()}
        record["monotone_chosen_by"] = {name: held.chosen_by for name, held in monotony.items()}
    if trained.orders:
        record["orders"] = {
            name: {"levels": order.levels, "chosen_by": order.chosen_by}
            for name, order in trained.orders.items()
        }
    if protected_by_name:
        record["protected_by_name"] = protected_by_name
    return record


def _feature(name: str, data: TrainingData) -> ModelFeature:
    feature: ModelFeature = {"name": name, "type": data.types[name]}
    if name in data.derived:
        feature["formula"] = data.derived.texts[name]
    return feature


def policy_record(
    artefact: Artefact,
    options: TrainingOptions,
    evidence: Evidence | None,
    fairness: list[Fairness],
) -> PolicyRecord:
    """`set_warnings` completes it, since `dropped_options` needs the rest of the record."""
    requested = options.policy.model_dump(exclude_none=True)
    record: PolicyRecord = {
        "options": options.model_dump(),
        "policy": cast(RequestedPolicy, requested),
        "decision_rule": describe_rule(artefact.rule, options.policy, artefact.limit_costs),
        "cost_formula": artefact.cost_formula,
        "artefact_format": FORMAT,
        "warnings": [],
    }
    if evidence:
        record["evidence"] = evidence
    if fairness:
        record["fairness"] = fairness
    if limits := options.policy.limits:
        # A dump leaves the default out, but a record without a method is an earlier release's.
        return cast(PolicyRecord, with_limit_method(dict(record), limits.method))
    return record


def dropped_options(
    connection: Connection, model: str, record: VersionRecord, like: int | None = None
) -> list[Notice]:
    """Warn of the options that the live version, or a revision's parent, has and `record` lacks.

    With the parent alone, a second revision would hide what the first had dropped. A training
    that is `like` a version keeps its options, but not its recalibration.
    """
    parent = record.get("derived_from")
    key = "drops_option.revision" if parent else "drops_option.training"
    warnings = []
    live = _live_version(connection, model)
    for number in dict.fromkeys([live, parent, like]):
        if number is None:
            continue
        earlier = stored_record(connection, model, number)
        lost = lost_options(earlier, record)
        if lost and number in (live, parent):
            warnings.append(notice(key, version=number, lost=lost))
        if "recalibration" in earlier and "recalibration" not in record:
            warnings.append(notice("drops_option.recalibration", version=number))
    return warnings


def set_warnings(record: VersionRecord, of_fit: list[Notice], of_policy: list[Notice]) -> None:
    """This sets the blockers too. Those beside the live version are added when it is stored."""
    stored = as_warnings(of_fit + of_policy)
    record["warnings"] = stored["warnings"]
    record["notices"] = stored["notices"]
    record["policy_warnings"] = [warning.text for warning in of_policy]
    record["blockers"] = [warning for warning in stored["notices"] if warning["code"] in BLOCKING]


def checked_version(
    dataset_id: int,
    artefact: Artefact,
    metrics: Metrics,
    record: VersionRecord,
    scores: bytes | None = None,
) -> NewVersion:
    """The version to store, once its record and metrics have passed validation."""
    check_record(record, metrics)
    return NewVersion(dataset_id, pack(artefact), metrics, record, scores)


def check_record(record: Mapping[str, Any], metrics: Mapping[str, Any]) -> None:
    """Raise `ValidationError` unless the JSON that would be stored has exactly the declared types.

    A stored record never changes, so a mistake in one could not be mended later.
    """
    RECORD_AND_METRICS.validate_json(json.dumps([record, metrics]))


def _live_version(connection: Connection, model: str) -> int | None:
    try:
        return find_model(connection, model).active_version
    except NotFound:  # this is the model's first training
        return None
