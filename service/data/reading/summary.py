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
    # For each column of outcomes, what each value of the options good, bad and unknown stands for.
    outcome_values: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # The warning that a feature drew when it was new.
    feature_warnings: dict[str, Notice] = field(default_factory=dict)
    # How many applications were erased. No other count has them.
    erased: int = 0

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        notations = stored.get("notations", {})
        return cls(
            outcomes=stored["outcomes"],
            rules={
                n: InputRule.from_stored(kind, notations.get(n, {}))
                for n, kind in stored["types"].items()
            },
            present=stored["present"],
            dropped=stored.get("dropped", []),
            ignored=stored["ignored"],
            mapped=stored["mapped"],
            outcome_values=stored.get("outcome_values", {}),
            feature_warnings={
                name: notice_from_stored(each) for name, each in stored["doubts"].items()
            },
            erased=stored.get("erased", 0),
        )

    def to_stored(self) -> dict[str, Any]:
        """These keys are a released format. They stay, whatever the fields are called."""
        return {
            "outcomes": self.outcomes,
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
            "doubts": {name: each.to_stored() for name, each in self.feature_warnings.items()},
            "erased": self.erased,
        }

    @property
    def rows(self) -> int:
        return sum(self.outcomes.values())

    @property
    def types(self) -> dict[str, FeatureType | None]:
        """The features."""
        return {name: rule.type for name, rule in self.rules.items() if name not in self.dropped}

    def after(self, added: "Summary", removed: "Summary") -> "Summary":
        """A feature that has no value left, and that was not just sent, is forgotten."""
        present = Counter(self.present) + Counter(added.present) - Counter(removed.present)
        typed = {name: rule for name, rule in added.rules.items() if rule.type}
        rules = {
            name: typed.get(name) or self.rules.get(name, rule)
            for name, rule in (self.rules | added.rules).items()
            if present[name] or name in added.rules
        }
        dropped = ({*self.dropped, *added.ignored} & rules.keys()) - added.rules.keys()
        still_true = {name for name, kind in self.types.items() if kind} & rules.keys() - dropped
        still_true = {n for n in still_true if {*rules[n].missing} == {*self.rules[n].missing}}
        warnings = {n: each for n, each in self.feature_warnings.items() if n in still_true}
        mapped = {f: n for f, n in self.mapped.items() if n not in added.ignored}
        return Summary(
            outcomes=dict(
                Counter(self.outcomes) + Counter(added.outcomes) - Counter(removed.outcomes)
            ),
            rules=rules,
            present=dict(present),
            dropped=sorted(dropped),
            ignored=sorted({*self.ignored, *added.ignored}),
            mapped=mapped | added.mapped,
            outcome_values=self.outcome_values | added.outcome_values,
            feature_warnings=warnings | added.feature_warnings,
            erased=self.erased,
        )
