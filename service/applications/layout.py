"""Which column of a file holds which part of an application."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from service.applications.feature_types import plain_name
from service.applications.schemas import COST_FORMS, COST_NAMES, Columns
from service.applications.values import as_category, is_missing, shown
from service.errors import Fault, invalid

# For each field: our name for its column, and the option that names another.
FIELDS: dict[str, tuple[str, str | None]] = {
    "application_id": ("application_id", "id_column"),
    "outcome": ("outcome", "outcome_column"),
    "applied_at": ("applied_at", "date_column"),
    "realised_profit": ("realised_profit", "profit_column"),
    "gain": ("gain", "gain_column"),
    "loss": ("loss", "loss_column"),
    "misclassification": ("misclassification_cost", "misclassification_column"),
    **{name: (name, None) for name in COST_NAMES},
}
OWN_COLUMNS = {column: field for field, (column, _) in FIELDS.items()}
# Known only afterwards, and passed over when deciding, so that a past file can be scored as it is.
HINDSIGHT = ("outcome", "misclassification", "realised_profit")
COST_FIELDS = {name for form in COST_FORMS for name in form}


class Layout:
    def __init__(
        self, header: list[str], row: int, columns: Columns, remembered: Mapping[str, str] | None
    ) -> None:
        """For a file to decide, `remembered` has the columns mapped in its model's data set."""
        self._names = [name.strip() or f"column_{place}" for place, name in enumerate(header, 1)]
        self.mapped = {
            field: name
            for field, (_, option) in FIELDS.items()
            if option and (name := getattr(columns, option))
        }
        free = {*self._names} - {*self.mapped.values(), *columns.ignore}
        self.mapped = {
            f: name for f, name in (remembered or {}).items() if name in free
        } | self.mapped
        self.ignored = [*self.mapped.values(), *dict.fromkeys(columns.ignore)]
        problems = {
            "is not in the header": [name for name in self.ignored if name not in self._names],
            "is in the header twice": _repeated(self._names),
            "is named by two options": _repeated(self.ignored),
        }
        if faults := [Fault(row, name, text) for text in problems for name in problems[text]]:
            raise invalid(faults)
        places, self._features = self._assign(row)
        skipped = () if remembered is None else HINDSIGHT
        self._places = {field: place for field, place in places.items() if field not in skipped}
        self.has_outcomes = "outcome" in places
        self._outcomes = _outcome_spellings(columns)

    def _assign(self, row: int) -> tuple[dict[str, int], dict[str, int]]:
        """The place of each of our fields, and of each feature."""
        places = {field: self._names.index(name) for field, name in self.mapped.items()}
        features = {}
        for place, name in enumerate(self._names):
            field = OWN_COLUMNS.get(plain_name(name))
            if name in self.ignored or field in self.mapped:
                continue
            if field is None:
                features[name] = place
            elif places.setdefault(field, place) != place:
                raise invalid([Fault(row, name, f"is a second {field} column; ignore one")])
        if not features:
            raise invalid([Fault(row, None, "the header names no feature")])
        return places, features

    def fields(self, cells: list[str]) -> dict[str, Any]:
        """A row in the JSON form. Raises ValueError for an outcome that is not mapped."""
        own = {field: cells[place].strip() for field, place in self._places.items()}
        costs = {
            name: cell for name, cell in own.items() if name in COST_FIELDS and not is_missing(cell)
        }
        return {
            "application_id": own.get("application_id") or None,
            "features": {name: cells[place] for name, place in self._features.items()},
            "outcome": self._outcome(own.get("outcome", "")),
            "costs": costs or None,
            "applied_at": None if is_missing(own.get("applied_at")) else own["applied_at"],
            "realised_profit": own.get("realised_profit"),
        }

    def column_of(self, field: str | None) -> str | None:
        return self._names[self._places[field]] if field in self._places else field

    def _outcome(self, cell: str) -> str | None:
        try:
            return self._outcomes[_spelling(cell)]
        except KeyError:
            raise ValueError(
                f"{shown(cell)} is not a known outcome; map it with the option good, bad or unknown"
            ) from None


def _outcome_spellings(columns: Columns) -> dict[str, str | None]:
    mapped: dict[str, str | None] = {}
    for outcome, values in (("good", columns.good), ("bad", columns.bad), (None, columns.unknown)):
        for value in values:
            if mapped.setdefault(_spelling(value), outcome) != outcome:
                raise invalid([Fault(None, "outcome", f"{shown(value)} is mapped to two outcomes")])
    return {"good": "good", "bad": "bad", "": None, **mapped}


def _spelling(outcome: str) -> str:
    return (as_category(outcome) or "").casefold()


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
