"""What each policy rule did on the test rows."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, DecisionRule
from service.core.training_data import TrainingData
from service.decisions.engine import Decisions
from service.models.artefacts import Artefact
from service.models.metrics import RuleFigures
from service.training.evaluation.actions import Actions


def rule_figures(rule: DecisionRule, decisions: Decisions, test: TrainingData) -> list[RuleFigures]:
    """Each rule is compared with the same policy without it."""
    with_all = Actions.of(rule, decisions.cases)
    allowed, unknown = decisions.verdicts
    unknown_counts = Counter(place for place, _ in unknown)

    def figures(place: int, name: str) -> RuleFigures:
        caught = allowed[place] != POSITIVE
        without = Actions.of(rule, decisions.without_rule(place))
        saved = without.mistake_costs(test) - with_all.mistake_costs(test)
        return {
            "name": name,
            "caught": int(caught.sum()),
            "caught_bad": int((caught & ~test.good).sum()),
            "changed": int((without.codes != with_all.codes).sum()),
            "unknown": unknown_counts[place],
            "saved": float(saved.sum()),
            "standard_error": float(saved.std() * np.sqrt(len(saved))),
        }

    return [figures(place, each.name) for place, each in enumerate(test.overlay.rules)]


def referred_in_doubt(version: Artefact, decisions: Decisions) -> NDArray:
    """A mask of the approvals that became referrals for being out of range, or an unknown rule."""
    decided_by = np.array(decisions.decided_by)
    is_unchecked = np.zeros(len(decided_by), bool)
    for (place, row), unknown in decisions.verdicts.unknown.items():
        is_unchecked[row] |= version.overlay.rules[place].response_to(unknown) == "refer"
    by_rule = (decided_by == "policy_rule") & (decisions.actions == REFER) & is_unchecked
    return by_rule | (decided_by == "out_of_range")
