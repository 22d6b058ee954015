"""A policy's overlay: the rules and the adjustments of costs that lie on top of a fitted model.

Training, back-tests and /predict all apply it through this module.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import NEGATIVE, POSITIVE, REFER, Cases, stricter
from service.domain.expressions import Values
from service.domain.formulas import Condition, Formula, FormulaError
from service.domain.policy import Policy
from service.domain.values import FeatureType

ACTION_CODES = {"approve": POSITIVE, "refer": REFER, "decline": NEGATIVE}
# The names that are no features: in an adjustment, and in a rule.
STAKES = ("gain", "loss")
RULE_FIGURES = (*STAKES, "probability_bad")


class OverlayRule(NamedTuple):
    name: str
    when: str
    then: str
    reason: str | None = None


@dataclass(frozen=True)
class Applied:
    """What an overlay makes of some rows."""

    # At the adjusted costs, and with the rules' ceiling.
    cases: Cases
    # For each rule and row, the most favourable action that the rule allows.
    allowed: NDArray
    # By the places of the rule and the row, why a condition had no result. It then counts as false.
    unknown: dict[tuple[int, int], str]
    # By row, why `adjust` had no result. Such a row keeps its costs.
    errors: dict[int, FormulaError]

    def without_rule(self, place: int) -> Cases:
        return replace(self.cases, ceiling=_ceiling(np.delete(self.allowed, place, axis=0)))


@dataclass(frozen=True)
class Overlay:
    rules: list[OverlayRule] = field(default_factory=list)
    # A formula for the gain, for the loss, or for both.
    adjust: dict[str, str] = field(default_factory=dict)
    # The features that it reads. One without a type had no value in training.
    types: dict[str, FeatureType | None] = field(default_factory=dict)
    # The special values of those that are numbers.
    codes: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        policy: Policy,
        types: Mapping[str, FeatureType | None],
        meanings: Callable[[str], Mapping[float, str]],
    ) -> Self:
        """`types` are a data set's, and `meanings` gives a number's special values."""
        rules = [OverlayRule(**dict(each)) for each in policy.rules or ()]
        bare = cls(rules, policy.adjust.model_dump(exclude_none=True) if policy.adjust else {})
        names = sorted(bare.adjust_inputs.union(*(each.inputs for each in bare.conditions)))
        codes = {name: sorted(meanings(name)) for name in names if types.get(name) != "category"}
        return replace(
            bare,
            types={name: types.get(name) for name in names},
            codes={name: each for name, each in codes.items() if each},
        )

    def __bool__(self) -> bool:
        return bool(self.rules or self.adjust)

    @cached_property
    def conditions(self) -> list[Condition]:
        return [Condition(rule.when, RULE_FIGURES) for rule in self.rules]

    @cached_property
    def formulas(self) -> dict[str, Formula]:
        return {part: Formula(text, STAKES) for part, text in self.adjust.items()}

    @cached_property
    def adjust_inputs(self) -> set[str]:
        return {name for each in self.formulas.values() for name in each.inputs}

    @cached_property
    def refers(self) -> bool:
        return any(rule.then == "refer" for rule in self.rules)

    def apply(
        self, probability_bad: NDArray, scores: NDArray, costs: NDArray, features: Sequence[Values]
    ) -> Applied:
        """Adjust the four `costs` of each row, and then try the rules."""
        costs, errors = self.adjusted(costs, features)
        allowed, unknown = np.full((len(self.rules), len(costs)), POSITIVE), {}
        figures = _stakes(costs) if self.rules else []
        for each, risk in zip(figures, probability_bad.tolist(), strict=False):
            each["probability_bad"] = risk
        for place, (rule, condition) in enumerate(zip(self.rules, self.conditions, strict=True)):
            truths = condition.truths(zip(features, figures, strict=True), self.codes)
            for row, truth in enumerate(truths):
                if truth is True:
                    allowed[place, row] = ACTION_CODES[rule.then]
                elif truth is not False:
                    unknown[place, row] = str(truth)
        cases = Cases(1 - probability_bad, costs, scores, _ceiling(allowed))
        return Applied(cases, allowed, unknown, errors)

    def adjusted(
        self, costs: NDArray, features: Sequence[Values]
    ) -> tuple[NDArray, dict[int, FormulaError]]:
        """Each row's four costs after `adjust`, and the errors by row. Declining costs the same."""
        adjusted, errors = costs.copy(), dict[int, FormulaError]()
        stakes = _stakes(costs) if self.adjust else []
        for part, formula in self.formulas.items():
            amounts = formula.amounts(zip(features, stakes, strict=True), clip=True)
            for row, amount in enumerate(amounts):
                if isinstance(amount, ValueError):
                    errors.setdefault(row, FormulaError(f"policy.adjust.{part}", amount))
                elif part == "gain":
                    adjusted[row, 0] = costs[row, 2] - amount
                else:
                    adjusted[row, 1] = costs[row, 3] + amount
        return adjusted, errors


def _ceiling(allowed: NDArray) -> NDArray | None:
    return reduce(stricter, allowed) if len(allowed) else None


def _stakes(costs: NDArray) -> list[dict[str, float]]:
    gains, losses = (costs[:, 2] - costs[:, 0]).tolist(), (costs[:, 1] - costs[:, 3]).tolist()
    return [{"gain": gain, "loss": loss} for gain, loss in zip(gains, losses, strict=True)]
