"""Writing a new version's record."""

import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from service.core.notices import Notice, as_warnings
from service.core.values import FeatureType
from service.models.artefacts import Artefact
from service.models.manifest import FORMAT
from service.models.record import Provenance
from service.training.descriptions import describe_rule, describe_weighting
from service.training.pipeline import Trained
from service.training.schemas import TrainingOptions

SOFTWARE = ("cssvm", "numpy", "scipy", "numba", "scikit-learn")
# The warnings that are blockers too.
BLOCKING = ("leak", "no_signal")


def build_record(
    trained: Trained,
    artefact: Artefact,
    provenance: Provenance,
    options: TrainingOptions,
    types: Mapping[str, FeatureType],
) -> dict[str, Any]:
    calibration = trained.version.scorer.calibration
    record: dict[str, Any] = {
        "data": provenance,
        "features": [{"name": name, "type": kind} for name, kind in types.items()],
        "unused": artefact.unused,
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
        **policy_record(artefact, options),
        "software": {
            "python": platform.python_version(),
            **{name: version(name) for name in SOFTWARE},
        },
        "evidence": trained.evidence,
    }
    if trained.fairness:
        record["fairness"] = trained.fairness
    if options.svm.kernel == "scorecard":
        record["monotone"] = {name: each.direction for name, each in trained.monotony.items()}
        record["monotone_chosen_by"] = {n: each.chosen_by for n, each in trained.monotony.items()}
    return record


def policy_record(artefact: Artefact, options: TrainingOptions) -> dict[str, Any]:
    """The part that a revision writes anew."""
    return {
        "options": options.model_dump(),
        "policy": options.policy.model_dump(exclude_none=True),
        "decision_rule": describe_rule(artefact.rule, options.policy, artefact.limit_costs),
        "cost_formula": artefact.cost_formula,
        "artefact_format": FORMAT,
    }


def warnings_record(of_fit: list[Notice], of_policy: list[Notice]) -> dict[str, Any]:
    """With the blockers among them. Those beside the live version are added on storing."""
    return {
        **as_warnings(of_fit + of_policy),
        "policy_warnings": [each.text for each in of_policy],
        "blockers": [each.to_stored() for each in of_fit if each.code in BLOCKING],
    }
