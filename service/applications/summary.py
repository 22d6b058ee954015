"""What a data set holds after an import, kept so that nobody has to count its rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

from service.applications.schemas import DecimalMark
from service.applications.values import FeatureType

# An application in its JSON form, with an id and typed features.
Record = dict[str, Any]


class Notation(TypedDict, total=False):
    """How a feature was written in the file that gave it its type, for reading later files."""

    # In lower case: the cells that mean no value, beyond the usual ones among numbers.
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
    present: dict[str, int] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # The column last named for each field, and the warning that a feature first drew.
    mapped: dict[str, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    notations: dict[str, Notation] = field(default_factory=dict)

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
            {name: text for name, text in self.doubts.items() if self.types.get(name)}
            | added.doubts,
            {n: each for n, each in (self.notations | added.notations).items() if types.get(n)},
        )


class Share(NamedTuple):
    """What one application adds to a summary."""

    outcome: str | None
    present: tuple[str, ...]


def share_of(record: Record) -> Share:
    present = (name for name, value in record["features"].items() if value is not None)
    return _shared(record["outcome"], tuple(present))


# Most applications have one of a few shares, so a million of them take no room.
_shared = lru_cache(10_000)(Share)


def counted(shares: Iterable[Share]) -> Summary:
    outcomes, present = Counter[str](), Counter[str]()
    for share, count in Counter(shares).items():
        outcomes[share.outcome or "unknown"] += count
        present.update(dict.fromkeys(share.present, count))
    return Summary(outcomes=dict(outcomes), present=dict(present))
