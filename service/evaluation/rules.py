"""What each policy rule did on the test rows."""

import numpy as np

from cssvm.limits import POSITIVE, DecisionRule
from service.domain.overlay import Applied
from service.domain.training_data import TrainingData
from service.evaluation.actions import Actions
from service.models.metrics import RuleFigures


def rule_figures(rule: DecisionRule, applied: Applied, test: TrainingData) -> list[RuleFigures]:
    """Each rule is compared with the same policy without it."""
    with_all = Actions.of(rule, applied.cases)

    def figures(place: int, name: str) -> RuleFigures:
        caught = applied.allowed[place] != POSITIVE
        without = Actions.of(rule, applied.without_rule(place))
        saved = without.mistake_costs(test) - with_all.mistake_costs(test)
        return {
            "name": name,
            "caught": int(caught.sum()),
            "caught_bad": int((caught & ~test.good).sum()),
            "changed": int((without.codes != with_all.codes).sum()),
            "unknown": sum(of_rule == place for of_rule, _ in applied.unknown),
            "saved": float(saved.sum()),
            "standard_error": float(saved.std() * np.sqrt(len(saved))),
        }

    return [figures(place, each.name) for place, each in enumerate(test.overlay.rules)]
