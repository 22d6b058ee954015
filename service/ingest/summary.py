"""What a data set holds after an import, kept so that nobody has to count its rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Self, TypedDict

from service.domain.application import Record
from service.domain.values import FeatureType
from service.ingest.options import DecimalMark


class Notation(TypedDict, total=False):
    """How a feature was written in the file that gave it its type, for reading later files."""

    # Further spellings of a missing value, in lower case.
    missing: list[str]
    unit: str
    largest: float
    mark: DecimalMark
    # Whether a no-break space in a category is read as a space.
    plain_spaces: bool


@dataclass(frozen=True)
class Summary:
    outcomes: dict[str, int] = field(default_factory=dict)
    # A feature has no type until it has had a value.
    types: dict[str, FeatureType | None] = field(default_factory=dict)
    # How many applications have a value for each feature.
    present: dict[str, int] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # The column that was last named for each field, such as the id or the outcome.
    mapped: dict[str, str] = field(default_factory=dict)
    # The warning that a feature drew when it was new.
    feature_warnings: dict[str, str] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        return cls(
            outcomes=stored["outcomes"],
            types=stored["types"],
            present=stored["present"],
            ignored=stored["ignored"],
            mapped=stored["mapped"],
            feature_warnings=stored["doubts"],
            notations=stored.get("notations", {}),
        )

    def to_stored(self) -> dict[str, Any]:
        """These keys are a released format. They stay, whatever the fields are called."""
        return {
            "outcomes": self.outcomes,
            "types": self.types,
            "present": self.present,
            "ignored": self.ignored,
            "mapped": self.mapped,
            "doubts": self.feature_warnings,
            "notations": self.notations,
        }

    @property
    def rows(self) -> int:
        return sum(self.outcomes.values())

    def after(self, added: "Summary", removed: "Summary") -> "Summary":
        """A feature that has no value left, and that was not just sent, is forgotten."""
        present = Counter(self.present) + Counter(added.present) - Counter(removed.present)
        types = {
            name: self.types.get(name) or added.types.get(name)
            for name in self.types | added.types
            if present[name] or name in added.types
        }
        return Summary(
            dict(Counter(self.outcomes) + Counter(added.outcomes) - Counter(removed.outcomes)),
            types,
            dict(present),
            sorted({*self.ignored, *added.ignored}),
            self.mapped | added.mapped,
            {name: text for name, text in self.feature_warnings.items() if self.types.get(name)}
            | added.feature_warnings,
            {n: each for n, each in (self.notations | added.notations).items() if types.get(n)},
        )


class RowCounts(NamedTuple):
    """What one application adds to a summary's counts."""

    outcome: str | None
    present: tuple[str, ...]


def counts_of(record: Record) -> RowCounts:
    present = (name for name, value in record["features"].items() if value is not None)
    return _cached_counts(record["outcome"], tuple(present))


# Few applications differ in these, so sharing the objects saves memory on a large import.
_cached_counts = lru_cache(10_000)(RowCounts)


def counted(row_counts: Iterable[RowCounts]) -> Summary:
    outcomes, present = Counter[str](), Counter[str]()
    for counts, count in Counter(row_counts).items():
        outcomes[counts.outcome or "unknown"] += count
        present.update(dict.fromkeys(counts.present, count))
    return Summary(outcomes=dict(outcomes), present=dict(present))
