"""Writing a new version's record."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import cast

from service.domain.values import FeatureType
from service.models.artefacts import Artefact
from service.models.manifest import FORMAT
from service.models.record import Provenance, RequestedPolicy, VersionRecord
from service.training.descriptions import describe_rule, describe_weighting
from service.training.pipeline import Trained
from service.training.schemas import TrainingOptions

SOFTWARE = ("cssvm", "numpy", "scipy", "numba", "scikit-learn")


def build_record(
    trained: Trained,
    artefact: Artefact,
    provenance: Provenance,
    options: TrainingOptions,
    warnings: list[str],
    types: Mapping[str, FeatureType],
) -> VersionRecord:
    calibration = trained.scorer.calibration
    record: VersionRecord = {
        "data": provenance,
        "features": [{"name": name, "type": kind} for name, kind in types.items()],
        "unused": artefact.unused,
        "options": options.model_dump(),
        "cost_weighting": describe_weighting(trained.parameters),
        "parameters": trained.parameters,
        "convergence": trained.convergence,
        "calibration": {
            "score": calibration.score,
            "log_ratio": calibration.log_ratio,
            "intercept": calibration.intercept,
            "knots": calibration.knots,
            "bends": calibration.bends,
        },
        "policy": cast(RequestedPolicy, options.policy.model_dump(exclude_none=True)),
        "decision_rule": describe_rule(trained.rule, options.policy, artefact.limit_costs),
        "cost_formula": artefact.cost_formula,
        "software": {
            "python": platform.python_version(),
            **{name: version(name) for name in SOFTWARE},
        },
        "evidence": trained.evidence,
        "artefact_format": FORMAT,
        "warnings": warnings,
    }
    if options.svm.kernel == "scorecard":
        record["monotone"] = {name: each.direction for name, each in trained.monotony.items()}
        record["monotone_chosen_by"] = {n: each.chosen_by for n, each in trained.monotony.items()}
    return record
