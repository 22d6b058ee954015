"""Putting a new version's artefact together."""

from collections.abc import Mapping
from dataclasses import replace

from cssvm.scoring import round_outwards
from service.core.formulas import CostFormula
from service.core.training_data import TrainingData
from service.data.reading.summary import Summary
from service.models.artefacts import Artefact, CodedReason
from service.models.profiles import StakeProfile
from service.training.book import Book
from service.training.descriptions import costs_assumed
from service.training.evaluation.effects import riskier_side
from service.training.pipeline import Trained
from service.training.schemas import ReasonCode, TrainingOptions


def build_artefact(
    trained: Trained, book: Book, summary: Summary, options: TrainingOptions
) -> Artefact:
    rules = {name: summary.rules[name] for name in summary.types}
    scorer = trained.version.scorer
    if not scorer.kind.holds_training_rows:
        # The largest value is one applicant's own, which such a version must not hold.
        for name, rule in rules.items():
            rules[name] = replace(rule, largest=round_outwards(rule.largest, 1))
    fitted = replace(
        trained.version,
        unused=sorted({*summary.types, *summary.ignored} - scorer.encoder.types.keys()),
        mapped={field: name for field, name in summary.mapped.items() if name not in summary.types},
        reference=trained.reference,
        profile=trained.profile,
        input_rules=rules,
        special_values={name: options.meanings(name) for name in book.loans.special},
    )
    directions = {name: held.direction for name, held in trained.monotony.items()}
    return with_policy(fitted, book, summary, options, directions)


def with_policy(
    fitted: Artefact,
    book: Book,
    summary: Summary,
    options: TrainingOptions,
    directions: Mapping[str, str],
) -> Artefact:
    """Set all that a revision may change, apart from the decision rule, which `fitted` has.

    `directions` are a scorecard's.
    """
    formula = options.cost_formula.model_dump() if options.cost_formula else None
    inputs = CostFormula(**formula).inputs if formula else set()
    limit_costs = costs_assumed(fitted.rule, options.policy, book.loans.unselected)
    types = options.feature_types(summary.types)
    endings = replace(book.endings, orders=fitted.scorer.encoder.orders)
    return replace(
        fitted,
        cost_formula=formula,
        formula_inputs={name: types[name] or "number" for name in inputs},
        limit_costs=limit_costs,
        limit_stakes=StakeProfile.fit(book.loans.unselected) if limit_costs == "stated" else None,
        labels=options.labels or {},
        reason_codes={
            name: _coded_reason(name, given, endings, directions.get(name))
            for name, given in (options.reason_codes or {}).items()
        },
        overlay=book.loans.overlay,
    )


def _coded_reason(
    name: str, given: ReasonCode, data: TrainingData, direction: str | None
) -> CodedReason:
    """Decide when the lender's text is true, since "Income too low" fits only low incomes.

    A scorecard's monotone feature can harm in one direction only, so the text always fits. A number
    that is not monotone loses the text. With a kernel, the text is used only for values on the side
    that had more defaults in training.
    """
    if direction:
        is_either_side = direction == "free" and (
            data.types[name] == "number" or name in data.orders
        )
        return CodedReason(given.code, None if is_either_side else given.text)
    side = riskier_side(data, name) if name in data.types else 0
    return CodedReason(given.code, given.text, side)
