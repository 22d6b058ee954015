"""An artefact: everything that a version needs in order to decide. `manifest` stores it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from numpy.typing import NDArray

from cssvm.limits import DecisionRule
from cssvm.scoring import (
    Category,
    Columns,
    Explainer,
    Scorecard,
    Scorer,
    boolean_levels,
)
from service.core.derived import DerivedFeatures
from service.core.formulas import CostFormula
from service.core.input_rules import InputRule
from service.core.overlay import Overlay
from service.core.spellings import KnownLevels
from service.core.values import FeatureType, Value
from service.models.candidates import CandidateBuilder
from service.models.profiles import Profile, StakeProfile
from service.models.training_range import UNKNOWN_RANGE, FeatureRanges, TrainingRange
from service.models.yardsticks import Yardsticks

# "stated" costs come from an application or a formula, and "estimated" ones from the cost model.
CostKind = Literal["stated", "estimated"]
FIRST_STEPS = ("policy_rule", "out_of_range")


class CodedReason(NamedTuple):
    code: str
    text: str | None = None
    # The text is of a number that is too high (1) or too low (-1). 0 if that is not known.
    side: int = 0


@dataclass(frozen=True)
class Artefact:
    """Everything that a decision depends on, apart from the application."""

    scorer: Scorer
    rule: DecisionRule
    cost_formula: dict[str, str] | None = None
    # The types of the formula's inputs, which need not be features of the SVM.
    formula_inputs: dict[str, FeatureType] = field(default_factory=dict)
    # Names that an application may carry although the SVM does not use them.
    unused: list[str] = field(default_factory=list)
    # The training files' own names for our fields, such as {"gain": "margin"}.
    mapped: dict[str, str] = field(default_factory=dict)
    # The kind of costs that the rule's limits were set with, if they depend on costs.
    limit_costs: CostKind | None = None
    # How large those costs were, if they were stated. Formats before 8 did not store it.
    limit_stakes: StakeProfile | None = None
    # What reasons call the features.
    labels: dict[str, str] = field(default_factory=dict)
    # The encoded applicant with whom reasons compare.
    reference: NDArray | None = None
    # The spread of the training rows, for measuring drift.
    profile: Profile | None = None
    # How the training data's features were read.
    input_rules: dict[str, InputRule] = field(default_factory=dict)
    # For each number, the meanings of its codes.
    special_values: dict[str, dict[float, str]] = field(default_factory=dict)
    reason_codes: dict[str, CodedReason] = field(default_factory=dict)
    # The policy's rules and adjustments.
    overlay: Overlay = field(default_factory=Overlay)
    # Features that the version computes. The model, the rules and the formulas may read them.
    derived: DerivedFeatures = field(default_factory=DerivedFeatures)
    # By sent feature, how the risk moves through derived ones as it rises: 1, -1, or 0 for both.
    indirect_directions: dict[str, int] = field(default_factory=dict)
    # Features whose effect was reversed. They only help to estimate costs.
    without_effect: list[str] = field(default_factory=list)
    training_range: TrainingRange = UNKNOWN_RANGE
    # The engine's restricting steps when the version was made. A later step leaves it alone.
    steps: tuple[str, ...] = FIRST_STEPS
    # It is never stored. Only the replay of an earlier release's decision sets it.
    gives_earlier_reasons: bool = False

    @cached_property
    def as_earlier_releases_decided(self) -> "Artefact":
        """For replaying their decisions, which matched values literally and had no doubts."""
        rules = [rule._replace(if_unknown="pass") for rule in self.overlay.rules]
        overlay = replace(self.overlay, rules=rules, refers_out_of_range=False, is_literal=True)
        return replace(self, overlay=overlay, gives_earlier_reasons=True)

    @cached_property
    def refers(self) -> bool:
        """Whether its policy has referrals. Without them, it still refers what is out of range."""
        return self.rule.refers or self.overlay.refers

    @cached_property
    def always_needed(self) -> list[str]:
        """What every application must carry, for the score and for `adjust`."""
        return self.derived.sources([*self.required, *sorted(self.overlay.adjust_inputs)])

    @cached_property
    def needed_for_costs(self) -> list[str]:
        """What an application must carry too if it states no costs."""
        return self.derived.sources(self.formula_inputs)

    @cached_property
    def encoded_names(self) -> list[str]:
        """The sent features behind the score and the cost estimates."""
        return self.derived.sources(self.scorer.encoder.types)

    @cached_property
    def known_names(self) -> set[str]:
        """All that an application may carry."""
        return {*self.encoded_names, *self.unused}

    @cached_property
    def required(self) -> list[str]:
        """The features that the score reads, derived ones included."""
        return self.scorer.required_inputs

    @cached_property
    def scorecard(self) -> Scorecard | None:
        """The table of points, if the model is one."""
        model = self.scorer.svm
        return model if isinstance(model, Scorecard) else None

    @cached_property
    def read_names(self) -> list[str]:
        """The sent features that anything in a decision reads."""
        return self.derived.sources(
            [*self.scorer.encoder.types, *self.formula_inputs, *self.overlay.types]
        )

    @cached_property
    def names_to_ask_for(self) -> list[str]:
        """`read_names`, and then the features that only an offer reads."""
        return self.derived.sources([*self.read_names, *self.overlay.offers.types])

    @cached_property
    def read_whatever_the_costs(self) -> set[str]:
        """`read_names`, without those that only the cost formula reads."""
        return {*self.encoded_names, *self.derived.sources(self.overlay.types)}

    @cached_property
    def read_only_for_costs(self) -> set[str]:
        return set(self.read_names) - self.read_whatever_the_costs

    @cached_property
    def model_inputs(self) -> list[str]:
        """The features that move the probability."""
        return [name for name in self.required if name not in self.without_effect]

    @cached_property
    def feature_ranges(self) -> FeatureRanges:
        return FeatureRanges(self.scorer.encoder, self.model_inputs)

    def respelled(self, columns: Columns) -> Columns:
        """With each category's values in the spelling that the model knows."""
        respelled = dict(columns)
        for name, levels in self._known_levels.items():
            if name in columns:
                respelled[name] = levels.respelled(columns[name])
        return respelled

    @cached_property
    def _known_levels(self) -> dict[str, KnownLevels]:
        if self.overlay.is_literal:
            return {}
        return {
            category.name: KnownLevels([*category.levels, *category.rare])
            for category in self._categories
        }

    @property
    def _categories(self) -> list[Category]:
        features = self.scorer.encoder.features
        return [feature for feature in features if isinstance(feature, Category)]

    @cached_property
    def features_by_code(self) -> list[list[int]]:
        """For each reason code, the places in `required` of the features that have it."""
        groups: dict[str, list[int]] = {}
        for place, name in enumerate(self.required):
            groups.setdefault(self.code_of(name), []).append(place)
        return list(groups.values())

    @cached_property
    def features_sharing_codes(self) -> list[list[int]]:
        return [places for places in self.features_by_code if len(places) > 1]

    def code_of(self, feature: str) -> str:
        return self.reason_codes.get(feature, CodedReason(feature)).code

    @cached_property
    def rules(self) -> dict[str, InputRule]:
        """`input_rules`, made to agree with the types and the categories that the model knows."""
        rules = dict(self.input_rules)
        for name, kind in (self.scorer.encoder.types | self.formula_inputs).items():
            if name not in self.derived:
                rules[name] = replace(rules.get(name, InputRule()), type=kind)
        for category in self._categories:
            rules[category.name] = _agreeing_with(category, rules[category.name])
        return rules

    @cached_property
    def plain_numbers(self) -> list[str]:
        """Those of `read_names` whose rule leaves every number as it is."""
        return [name for name in self.read_names if self.rules.get(name, InputRule()).keeps_numbers]

    @cached_property
    def other_than_plain_numbers(self) -> list[str]:
        return [name for name in self.read_names if name not in self.plain_numbers]

    @cached_property
    def plain_levels(self) -> dict[str, set[Value]]:
        """For each of the model's categories, the known levels that its rule leaves as they are."""
        return {
            category.name: {
                level
                for level in (None, *category.levels, *category.rare)
                if self.rules[category.name].read(level) == (level, None)
            }
            for category in self._categories
        }

    @cached_property
    def explainer(self) -> Explainer:
        return self.scorer.explainer(self.reference, self.rule.by_sign)

    @cached_property
    def yardsticks(self) -> Yardsticks:
        return Yardsticks.of(self.scorer, self.overlay, self.profile)

    @cached_property
    def rules_beyond_offers(self) -> list[int]:
        """The places of the policy's rules that read nothing which an offer can change."""
        varied = self.overlay.offers.names
        moved = {*varied, *self.derived.reading(varied)}
        return [
            place
            for place, condition in enumerate(self.overlay.conditions)
            if not (condition.read_figures or condition.inputs & moved)
        ]

    @cached_property
    def for_candidates(self) -> "Artefact":
        """Without `rules_beyond_offers`, which an application has passed if it has candidates."""
        places = enumerate(self.overlay.rules)
        rules = [rule for place, rule in places if place not in self.rules_beyond_offers]
        return replace(self, overlay=replace(self.overlay, rules=rules))

    @cached_property
    def without_rules(self) -> "Artefact":
        return replace(self, overlay=replace(self.overlay, rules=[]))

    @cached_property
    def candidate_builder(self) -> CandidateBuilder:
        """Only for a version with offers."""
        assert self.formula
        return CandidateBuilder(self.overlay, self.formula, self.derived, self.rules)

    @cached_property
    def formula(self) -> CostFormula | None:
        if not self.cost_formula:
            return None
        gain = self.cost_formula["gain"]
        loss = self.cost_formula["loss"]
        return CostFormula(gain, loss, self.overlay.vocabulary)


def _agreeing_with(category: Category, rule: InputRule) -> InputRule:
    """A text that the model knows as a level must not be read as missing."""
    levels = [level for level in (*category.levels, *category.rare) if level is not None]
    missing = set(rule.missing) - {level.lower() for level in levels}
    booleans = rule.booleans or boolean_levels(levels)
    return replace(rule, missing=tuple(sorted(missing)), booleans=booleans)
