"""A policy's overlay: the rules, adjustments, grades and offers on top of a fitted model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, REFER
from service.core.compiler import Unknown, Values, Vocabulary
from service.core.formulas import Condition, CostFormula, Expression, Formula, FormulaError
from service.core.grades import RISK_GRADE, grade_each
from service.core.offers import Offers
from service.core.policy import IfUnknown, Policy
from service.core.spellings import Spellings
from service.core.triggers import Triggers
from service.core.values import FeatureType, Value

ACTION_CODES = {"approve": POSITIVE, "refer": REFER, "decline": NEGATIVE}
# The columns of an array of costs.
APPROVE_GOOD, APPROVE_BAD, DECLINE_GOOD, DECLINE_BAD = range(4)
# The names that are no features: in an adjustment, and in a rule.
STAKES = ("gain", "loss")
RULE_FIGURES = (*STAKES, "probability_bad")


class OverlayRule(NamedTuple):
    name: str
    when: str
    then: str
    reason: str | None = None
    if_unknown: IfUnknown = "refer"
    # An earlier release's rule lets an application pass that leaves its input out.
    passes_if_absent: bool = False

    def response_to(self, unknown: Unknown) -> IfUnknown:
        """A special value is an answer, such as "no arrears", so it leaves no doubt."""
        if unknown.cause == "special" or (unknown.cause == "absent" and self.passes_if_absent):
            return "pass"
        return self.if_unknown


class Verdicts(NamedTuple):
    """What the rules make of some rows."""

    # For each rule and row, the most favourable action that the rule allows.
    allowed: NDArray
    # By the places of the rule and the row, why a condition had no result.
    unknown: dict[tuple[int, int], Unknown]
    # By row, what the conditions read.
    features: Sequence[Values] = ()
    figures: Sequence[Values] = ()


@dataclass(frozen=True)
class Overlay:
    rules: list[OverlayRule] = field(default_factory=list)
    # A formula for the gain, for the loss, or for both.
    adjust: dict[str, str] = field(default_factory=dict)
    # The features that its rules and adjustments read. One without a type had no value in training.
    types: dict[str, FeatureType | None] = field(default_factory=dict)
    # The special values of the numbers among those, and of those that its offers read.
    codes: dict[str, list[float]] = field(default_factory=dict)
    # Of the categories that it or the cost formula reads.
    spellings: dict[str, Spellings] = field(default_factory=dict)
    # Likewise, the levels from low to high of those that were given an order.
    orders: dict[str, list[str]] = field(default_factory=dict)
    refers_out_of_range: bool = True
    # Each risk grade's highest probability, in rising order.
    grades: dict[str, float] = field(default_factory=dict)
    offers: Offers = field(default_factory=Offers)
    # See `Vocabulary`.
    is_literal: bool = False

    @classmethod
    def of(
        cls,
        policy: Policy,
        types: Mapping[str, FeatureType | None],
        meanings: Callable[[str], Mapping[float, str]],
    ) -> Self:
        """`types` are a data set's, and `meanings` gives a number's special values."""
        rules = [OverlayRule(**rule.model_dump()) for rule in policy.rules or ()]
        adjust = policy.adjust.model_dump(exclude_none=True) if policy.adjust else {}
        refers = policy.out_of_range != "decide"
        bare = cls(rules, adjust, refers_out_of_range=refers, grades=policy.grades or {})
        names = sorted(bare.adjust_inputs | _inputs_of(bare.conditions))
        offers = Offers.of(policy.offers or {})
        read = sorted({*names, *offers.inputs})
        codes = {name: sorted(meanings(name)) for name in read if types.get(name) != "category"}
        return replace(
            bare,
            types={name: types.get(name) for name in names},
            codes={name: values for name, values in codes.items() if values},
            offers=offers,
        )

    def with_spellings(
        self, levels: Mapping[str, Iterable[str | None]], formula: CostFormula | None
    ) -> Self:
        """`levels` are those that training had of some categories."""
        expressions = [*self.conditions, *self.formulas.values(), *self.offers.expressions]
        if formula:
            expressions += formula.parts.values()
        constants = [constant for expression in expressions for constant in expression.constants]
        names = levels.keys() & _inputs_of(expressions)
        spellings = {name: Spellings.of(levels[name], constants) for name in names}
        return replace(self, spellings=spellings)

    def __bool__(self) -> bool:
        """Whether it can change a decision. Grades and offers cannot."""
        return bool(self.rules or self.adjust)

    @cached_property
    def figures(self) -> tuple[str, ...]:
        """The names in a rule that are no features. Without grades, `risk_grade` may be one."""
        return (*RULE_FIGURES, RISK_GRADE) if self.grades else RULE_FIGURES

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.codes, self.spellings, self.is_literal, self.orders)

    @cached_property
    def conditions(self) -> list[Condition]:
        return [Condition(rule.when, self.figures, self.vocabulary) for rule in self.rules]

    @property
    def rules_that_read_costs(self) -> list[int]:
        """Their places."""
        places = enumerate(self.conditions)
        return [place for place, condition in places if condition.read_figures & set(STAKES)]

    @cached_property
    def triggers(self) -> list[Triggers]:
        return list(map(Triggers, self.conditions))

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        return {part: Formula(text, STAKES, self.vocabulary) for part, text in self.adjust.items()}

    @cached_property
    def adjust_inputs(self) -> set[str]:
        return _inputs_of(self.formulas.values())

    @cached_property
    def refers(self) -> bool:
        return any(rule.then == "refer" for rule in self.rules)

    def verdicts(
        self, features: Sequence[Values], costs: NDArray, probability_bad: NDArray
    ) -> Verdicts:
        """Try every rule on every row. `costs` are the four adjusted ones."""
        if not self.rules:
            return Verdicts(np.empty((0, len(costs)), int), {})
        allowed = np.full((len(self.rules), len(costs)), POSITIVE)
        figures = self._figures_by_row(costs, probability_bad.tolist())
        verdicts = Verdicts(allowed, {}, features, figures)
        for place, (rule, condition) in enumerate(zip(self.rules, self.conditions, strict=True)):
            actions = {"pass": POSITIVE, "refer": REFER, "fire": ACTION_CODES[rule.then]}
            for row, holds in enumerate(map(condition, features, figures)):
                if isinstance(holds, Unknown):
                    verdicts.unknown[place, row] = holds
                    verdicts.allowed[place, row] = actions[rule.response_to(holds)]
                elif holds:
                    verdicts.allowed[place, row] = actions["fire"]
        return verdicts

    @cached_property
    def at_no_risk(self) -> Values:
        """The figures that tell of risk, for an applicant who cannot default."""
        [figures] = self._figures_by_row(np.zeros((1, 4)), [0.0])
        return {name: value for name, value in figures.items() if name not in STAKES}

    def _figures_by_row(self, costs: NDArray, risks: list[float]) -> list[dict[str, Value]]:
        figures = _stakes(costs)
        for row_figures, probability in zip(figures, risks, strict=True):
            row_figures["probability_bad"] = probability
        if self.grades:
            for row_figures, grade in zip(figures, grade_each(self.grades, risks), strict=True):
                row_figures[RISK_GRADE] = grade
        return figures

    def adjusted(
        self, costs: NDArray, features: Sequence[Values]
    ) -> tuple[NDArray, dict[int, FormulaError]]:
        """Each row's four costs after `adjust`, and the errors by row. Declining costs the same.

        A row with an error keeps its costs.
        """
        if not self.adjust:
            return costs, {}
        adjusted = costs.copy()
        errors: dict[int, FormulaError] = {}
        for row, stakes in enumerate(_stakes(costs)):
            for part, formula in self.formulas.items():
                try:
                    amount = formula(features[row], stakes, clip=True)
                except ValueError as error:
                    errors.setdefault(row, FormulaError(f"policy.adjust.{part}", error))
                    continue
                if part == "gain":
                    adjusted[row, APPROVE_GOOD] = costs[row, DECLINE_GOOD] - amount
                else:
                    adjusted[row, APPROVE_BAD] = costs[row, DECLINE_BAD] + amount
        return adjusted, errors


def _inputs_of(expressions: Iterable[Expression]) -> set[str]:
    return {name for expression in expressions for name in expression.inputs}


def _stakes(costs: NDArray) -> list[dict[str, Value]]:
    """Each row's gain and loss, from its four costs."""
    gains = (costs[:, DECLINE_GOOD] - costs[:, APPROVE_GOOD]).tolist()
    losses = (costs[:, APPROVE_BAD] - costs[:, DECLINE_BAD]).tolist()
    return [{"gain": gain, "loss": loss} for gain, loss in zip(gains, losses, strict=True)]
