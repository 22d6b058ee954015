"""An artefact: everything that a version needs in order to decide. `manifest` stores it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from numpy.typing import NDArray

from cssvm.limits import DecisionRule
from cssvm.scoring import (
    Attribution,
    Number,
    Scorer,
    typical_reference,
)
from service.domain.formulas import CostFormula
from service.domain.values import FeatureType
from service.models.profiles import Profile

# "stated" costs come from an application or a formula, and "estimated" ones from the cost model.
CostKind = Literal["stated", "estimated"]


@dataclass(frozen=True)
class Artefact:
    """Everything that a decision depends on, apart from the application."""

    scorer: Scorer
    rule: DecisionRule
    cost_formula: dict[str, str] | None
    # The types of the formula's inputs, which need not be features of the SVM.
    formula_inputs: dict[str, FeatureType]
    # Names that an application may carry although the SVM does not use them.
    unused: list[str]
    # The training files' own names for our fields, such as {"gain": "margin"}.
    mapped: dict[str, str]
    # The kind of costs that the rule's limits were set with, if they depend on costs.
    limit_costs: CostKind | None = None
    # What reasons call the features.
    labels: dict[str, str] = field(default_factory=dict)
    # The encoded applicant with whom reasons compare.
    reference: NDArray | None = None
    # The spread of the training rows, for measuring drift.
    profile: Profile | None = None

    @cached_property
    def attribution(self) -> Attribution:
        stored = self.reference
        reference = typical_reference(self.scorer.encoder) if stored is None else stored
        return Attribution(self.scorer, reference, self.rule.by_sign)

    @cached_property
    def usual_costs(self) -> NDArray:
        """The four estimated costs of a typical application, as one row."""
        return self.scorer.assess(typical_reference(self.scorer.encoder)[None]).estimated_costs

    @cached_property
    def usual_ranges(self) -> dict[str, tuple[float, float]]:
        """Each number's range in training, extended by its own width on both sides."""
        numbers = (each for each in self.scorer.encoder.features if isinstance(each, Number))
        ends = {each.name: (each.knots[0], each.knots[-1]) for each in numbers}
        return {name: (2 * low - high, 2 * high - low) for name, (low, high) in ends.items()}

    @cached_property
    def formula(self) -> CostFormula | None:
        return CostFormula(**self.cost_formula) if self.cost_formula else None
