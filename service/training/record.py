"""Writing a new version's record."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import cast

from service.domain.values import FeatureType
from service.models.artefacts import Artefact
from service.models.manifest import FORMAT
from service.models.record import Parameters, Provenance, RequestedPolicy, VersionRecord
from service.training.pipeline import Trained
from service.training.rule_description import describe_rule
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


def build_record(
    trained: Trained,
    artefact: Artefact,
    provenance: Provenance,
    options: TrainingOptions,
    warnings: list[str],
    types: Mapping[str, FeatureType],
) -> VersionRecord:
    calibration = trained.scorer.calibration
    return {
        "data": provenance,
        "features": [{"name": name, "type": kind} for name, kind in types.items()],
        "unused": artefact.unused,
        "options": options.model_dump(),
        "cost_weighting": _cost_weighting(trained.parameters),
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


def _cost_weighting(parameters: Parameters) -> str:
    weighting, tilt = COST_WEIGHTING[parameters["costs"]], parameters["chosen"].get("tilt", 1)
    if tilt == 1:
        return weighting
    return f"{weighting} Then times {tilt:g} for bad applicants, and scaled to mean 1 again."
