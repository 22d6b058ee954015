"""What a data set holds after an import, kept so that nobody has to count its rows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from service.applications.values import FeatureType

# An application in its JSON form, with an id and typed features.
Record = dict[str, Any]


@dataclass(frozen=True)
class Summary:
    outcomes: dict[str, int] = field(default_factory=dict)
    # A feature has no type until it has had a value.
    types: dict[str, FeatureType | None] = field(default_factory=dict)
    present: dict[str, int] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # The column last named for each field, and the warning that a feature first drew.
    mapped: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(self.outcomes.values())

    def after(self, added: "Summary", removed: "Summary") -> "Summary":
        """A feature that has no value left, and that was not just sent, is forgotten."""
        present = Counter(self.present) + Counter(added.present) - Counter(removed.present)
        return Summary(
            dict(Counter(self.outcomes) + Counter(added.outcomes) - Counter(removed.outcomes)),
            {
                name: self.types.get(name) or added.types.get(name)
                for name in self.types | added.types
                if present[name] or name in added.types
            },
            dict(present),
            sorted({*self.ignored, *added.ignored}),
            self.mapped | added.mapped,
            {name: text for name, text in self.doubts.items() if self.types.get(name)}
            | added.doubts,
        )


def counted(records: Iterable[Mapping[str, Any]]) -> Summary:
    """The outcomes and values of some records."""
    outcomes, present = Counter[str](), Counter[str]()
    for record in records:
        outcomes[record["outcome"] or "unknown"] += 1
        present.update(name for name, value in record["features"].items() if value is not None)
    return Summary(outcomes=dict(outcomes), present=dict(present))
