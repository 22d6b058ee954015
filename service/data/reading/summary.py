"""What a data set holds after an import, kept so that nobody has to count its rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from service.core.input_rules import InputRule
from service.core.notices import Notice, notice_from_stored
from service.core.values import FeatureType


@dataclass(frozen=True)
class Summary:
    outcomes: dict[str, int] = field(default_factory=dict)
    # How many loans have the day on which they ended.
    with_outcome_at: int = 0
    # Of every name among the stored applications' features.
    rules: dict[str, InputRule] = field(default_factory=dict)
    # How many applications have a value for each of them.
    present: dict[str, int] = field(default_factory=dict)
    # Those of them that were later mapped or ignored, and so are no features any more.
    dropped: list[str] = field(default_factory=list)
    # Every column that an upload has mapped or ignored.
    ignored: list[str] = field(default_factory=list)
    # The column that was last named for each field, such as the id or the outcome.
    mapped: dict[str, str] = field(default_factory=dict)
    # For each column of outcomes, what each value of the options such as `good` stands for.
    outcome_values: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # The warning that a feature drew when it was new.
    feature_warnings: dict[str, Notice] = field(default_factory=dict)
    # How many applications were erased. No other count has them.
    erased: int = 0
    # By model, the months of which an import left open loans out, and all the loans of each.
    incomplete_months: dict[str, dict[str, int]] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        notations = stored.get("notations", {})
        return cls(
            outcomes=stored["outcomes"],
            with_outcome_at=stored.get("with_outcome_at", 0),
            rules={
                name: InputRule.from_stored(kind, notations.get(name, {}))
                for name, kind in stored["types"].items()
            },
            present=stored["present"],
            dropped=stored.get("dropped", []),
            ignored=stored["ignored"],
            mapped=stored["mapped"],
            outcome_values=stored.get("outcome_values", {}),
            feature_warnings={
                name: notice_from_stored(warning) for name, warning in stored["doubts"].items()
            },
            erased=stored.get("erased", 0),
            incomplete_months=stored.get("incomplete_months", {}),
        )

    def to_stored(self) -> dict[str, Any]:
        """These keys are a released format. They stay, whatever the fields are called."""
        return {
            "outcomes": self.outcomes,
            "with_outcome_at": self.with_outcome_at,
            "types": {name: rule.type for name, rule in self.rules.items()},
            "notations": {
                name: rule.to_stored() | {"largest": rule.rounded_largest}
                for name, rule in self.rules.items()
            },
            "present": self.present,
            "dropped": self.dropped,
            "ignored": self.ignored,
            "mapped": self.mapped,
            "outcome_values": self.outcome_values,
            "doubts": {
                name: warning.to_stored() for name, warning in self.feature_warnings.items()
            },
            "erased": self.erased,
            "incomplete_months": self.incomplete_months,
        }

    @property
    def rows(self) -> int:
        return sum(self.outcomes.values())

    @property
    def types(self) -> dict[str, FeatureType | None]:
        """The features."""
        return {name: rule.type for name, rule in self.rules.items() if name not in self.dropped}

    def after(self, added: "Summary", removed: "Summary") -> "Summary":
        """The summary once an import has added some applications and removed others."""
        outcomes = Counter(self.outcomes) + Counter(added.outcomes) - Counter(removed.outcomes)
        present = Counter(self.present) + Counter(added.present) - Counter(removed.present)
        rules = self._input_rules_after(added, present)
        left_out = {*self.dropped, *added.ignored}
        dropped = (left_out & rules.keys()) - added.rules.keys()
        mapped = {role: name for role, name in self.mapped.items() if name not in added.ignored}
        return Summary(
            outcomes=dict(outcomes),
            with_outcome_at=self.with_outcome_at + added.with_outcome_at - removed.with_outcome_at,
            rules=rules,
            present=dict(present),
            dropped=sorted(dropped),
            ignored=sorted({*self.ignored, *added.ignored}),
            mapped=mapped | added.mapped,
            outcome_values=self.outcome_values | added.outcome_values,
            feature_warnings=self._warnings_still_true(rules, dropped) | added.feature_warnings,
            erased=self.erased,
            incomplete_months=self.incomplete_months | added.incomplete_months,
        )

    def _input_rules_after(self, added: "Summary", present: Counter[str]) -> dict[str, InputRule]:
        """A feature that has no value left, and that was not just sent, is forgotten."""
        rules = {
            name: rule for name, rule in self.rules.items() if present[name] or name in added.rules
        }
        for name, rule in added.rules.items():
            # An upload that has no value for a feature does not take its type away.
            if rule.type or name not in rules:
                rules[name] = rule
        return rules

    def _warnings_still_true(
        self, new_rules: dict[str, InputRule], dropped: set[str]
    ) -> dict[str, Notice]:
        """A warning goes with its feature, or when the spellings of missing change."""
        typed = {name for name, kind in self.types.items() if kind}
        kept = (typed & new_rules.keys()) - dropped
        return {
            name: warning
            for name, warning in self.feature_warnings.items()
            if name in kept and set(new_rules[name].missing) == set(self.rules[name].missing)
        }
