"""Putting a training's rows to the engine, so that they are decided as /predict would."""

from dataclasses import replace

from cssvm.limits import DecisionRule
from cssvm.scoring import Assessment, Scorer
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions, Inputs, decide
from service.models.artefacts import Artefact
from service.models.training_range import TrainingRange


def version_of(
    scorer: Scorer, rule: DecisionRule, fitted_to: TrainingData, without_effect: list[str]
) -> Artefact:
    """A fit under its rows' policy, with all that the engine needs in order to choose actions."""
    version = Artefact(scorer, rule, overlay=fitted_to.overlay, without_effect=without_effect)
    return replace(version, stored_range=TrainingRange.of(fitted_to, version.model_inputs))


def assess_rows(version: Artefact, rows: TrainingData) -> Assessment:
    return version.scorer.assess_columns(version.respelled(rows.columns))


def decide_rows(version: Artefact, rows: TrainingData, assessment: Assessment) -> Decisions:
    return decide(version, Inputs(rows.columns, rows.policy_rows, rows.costs, assessment))
