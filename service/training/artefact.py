"""Putting a new version's artefact together."""

from collections.abc import Mapping
from dataclasses import replace

from cssvm.scoring import round_outwards
from service.core.formulas import CostFormula
from service.core.training_data import TrainingData
from service.data.reading.summary import Summary
from service.models.artefacts import Artefact, CodedReason
from service.training.descriptions import costs_assumed
from service.training.evaluation.effects import riskier_side
from service.training.pipeline import Trained
from service.training.schemas import ReasonCode, TrainingOptions


def build_artefact(
    trained: Trained, data: TrainingData, summary: Summary, options: TrainingOptions
) -> Artefact:
    rules = {name: summary.rules[name] for name in summary.types}
    if options.svm.kernel == "scorecard":  # which holds no applicant's own number
        rules = {n: replace(r, largest=round_outwards(r.largest, 1)) for n, r in rules.items()}
    encoded = trained.version.scorer.encoder.types
    fitted = replace(
        trained.version,
        unused=sorted({*summary.types, *summary.ignored} - encoded.keys()),
        mapped={field: name for field, name in summary.mapped.items() if name not in summary.types},
        reference=trained.reference,
        profile=trained.profile,
        input_rules=rules,
        special_values={name: options.meanings(name) for name in data.special},
    )
    directions = {name: each.direction for name, each in trained.monotony.items()}
    return with_policy(fitted, data, summary, options, directions)


def with_policy(
    fitted: Artefact,
    data: TrainingData,
    summary: Summary,
    options: TrainingOptions,
    directions: Mapping[str, str],
) -> Artefact:
    """`fitted` has its rule already. This sets the rest that a revision may change.

    `directions` are a scorecard's.
    """
    formula = options.cost_formula.model_dump() if options.cost_formula else None
    inputs = CostFormula(**formula).inputs if formula else set()
    return replace(
        fitted,
        cost_formula=formula,
        formula_inputs={name: summary.types[name] or "number" for name in inputs},
        limit_costs=costs_assumed(fitted.rule, options.policy, data),
        labels=options.labels or {},
        reason_codes={
            name: _coded_reason(name, each, data, directions.get(name))
            for name, each in (options.reason_codes or {}).items()
        },
        overlay=data.overlay,
    )


def _coded_reason(
    name: str, given: ReasonCode, data: TrainingData, direction: str | None
) -> CodedReason:
    """A text is taken to be of the side on which the feature is held, or else is riskier alone."""
    if direction:
        is_either_side = direction == "free" and data.types[name] == "number"
        return CodedReason(given.code, None if is_either_side else given.text)
    return CodedReason(
        given.code, given.text, riskier_side(data, name) if name in data.types else 0
    )
