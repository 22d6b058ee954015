"""Which column of a file holds which part of an application."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping

from service.domain.application import MAX_NAME_LENGTH
from service.domain.costs import COST_NAMES
from service.domain.errors import Fault, invalid
from service.domain.fields import UNSTORABLE
from service.domain.formatting import quote
from service.domain.values import as_category
from service.ingest.names import loose_name, matching, plain_name
from service.ingest.options import Columns
from service.ingest.reading.columns import NO_VALUE, spelling
from service.ingest.reading.sources import Cell, is_filled
from service.ingest.reading.table_detection import Grid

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


LOOSE_COLUMNS = {loose_name(column): field for column, field in OWN_COLUMNS.items()}


# An export has these fields before its features, and the others after them.
LEADING = ("application_id", "applied_at", "outcome")
CLOSING = [field for field in FIELDS if field not in LEADING]


def export_header(features: list[str]) -> list[str]:
    return [*LEADING, *features, *(FIELDS[field][0] for field in CLOSING)]


def is_export(header: list[str]) -> bool:
    return header == export_header(header[len(LEADING) : -len(CLOSING)])


def named_fields(columns: Columns) -> dict[str, str]:
    options = ((field, option) for field, (_, option) in FIELDS.items() if option)
    return {field: name for field, option in options if (name := getattr(columns, option))}


def named_columns(columns: Columns) -> list[str]:
    return [*named_fields(columns).values(), *columns.ignore, *columns.category, *columns.number]


def header_test(columns: Columns, others: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a cell is a name that the header can be expected to have."""
    expected = {*LOOSE_COLUMNS, *map(loose_name, [*named_columns(columns), *others])}
    return lambda cell: loose_name(cell) in expected


class Layout:
    def __init__(
        self,
        grid: Grid,
        row: int | None,
        columns: Columns,
        remembered: Mapping[str, str] | None,
        known: Collection[str],
    ) -> None:
        """For a file to decide, `remembered` maps our fields to their columns in training.

        `known` has the data set's names. A column that differs only in case or spacing takes one.
        """
        self.names = _column_names(grid, known, named_columns(columns), remembered is not None)
        present = [name for name in self.names if name]
        self.mapped = {f: matching(name, present) for f, name in named_fields(columns).items()}
        ignore = list(dict.fromkeys(matching(name, present) for name in columns.ignore))
        free = {*present} - {*self.mapped.values(), *ignore}
        self.mapped = {
            f: name for f, name in (remembered or {}).items() if name in free
        } | self.mapped
        self.ignored = [*self.mapped.values(), *ignore]
        problems = {
            "is not in the header": [name for name in self.ignored if name not in present],
            "is in the header twice": _repeated(present),
            "is named by two options": _repeated(self.ignored),
            f"is not a name of up to {MAX_NAME_LENGTH} characters without a NUL": [
                quote(name)
                for name in free
                if len(name) > MAX_NAME_LENGTH or UNSTORABLE.search(name)
            ],
        }
        if faults := [Fault(row, name, text) for text in problems for name in problems[text]]:
            raise invalid(faults)
        places, self.features = self._assign(row, known)
        skipped = () if remembered is None else HINDSIGHT
        self.fields = {field: place for field, place in places.items() if field not in skipped}

    def _assign(
        self, row: int | None, known: Collection[str]
    ) -> tuple[dict[str, int], dict[str, int]]:
        """The place of each of our fields, and of each feature."""
        places = {field: self.names.index(name) for field, name in self.mapped.items()}
        features = {}
        for place, name in enumerate(self.names):
            # A feature that the data set has as ApplicationId stays one.
            is_kept = name in known and plain_name(name) not in OWN_COLUMNS
            field = None if is_kept else LOOSE_COLUMNS.get(loose_name(name))
            if not name or name in self.ignored or field in self.mapped:
                continue
            if field is None:
                features[name] = place
            elif places.setdefault(field, place) != place:
                raise invalid([Fault(row, name, f"is a second {field} column; ignore one")])
        if not features:
            raise invalid([Fault(row, None, "the header names no feature")])
        return places, features

    def column_of(self, field: str | None) -> str | None:
        return self.names[self.fields[field]] if field in self.fields else field


def _column_names(
    grid: Grid, known: Collection[str], named: list[str], deciding: bool
) -> list[str]:
    """A column without a name is dropped if it is empty, or if no model could ask for it."""
    unclaimed = {*known} - {*grid.names}
    names = []
    for place, (name, cells) in enumerate(zip(grid.names, grid.columns, strict=True), 1):
        is_wanted = f"column_{place}" in known or f"column_{place}" in named
        if not name and (is_wanted or (not deciding and any(map(is_filled, cells)))):
            name = f"column_{place}"
        names.append(name if not name or name in known else matching(name, unclaimed))
    return names


def outcome_reader(columns: Columns) -> Callable[[Cell], str | None]:
    """It raises ValueError for an outcome that is not mapped."""
    mapped: dict[str, str | None] = {}
    for outcome, values in (("good", columns.good), ("bad", columns.bad), (None, columns.unknown)):
        for value in values:
            if mapped.setdefault(_outcome_key(value), outcome) != outcome:
                raise invalid([Fault(None, "outcome", f"{quote(value)} is mapped to two outcomes")])
    missing = dict.fromkeys([*NO_VALUE, "na", *map(_outcome_key, columns.missing)])
    outcomes = missing | {"good": "good", "bad": "bad"} | mapped

    def read(cell: Cell) -> str | None:
        try:
            return outcomes[_outcome_key(cell)]
        except KeyError:
            raise ValueError(
                f"{quote(cell)} is not a known outcome; map it with the option good, bad or unknown"
            ) from None

    return read


def _outcome_key(cell: Cell) -> str:
    text = unicodedata.normalize("NFKC", spelling(cell))
    # 1,0 is how a file with decimal commas writes 1.
    return (as_category(re.sub(r"^(\d+),(0+)$", r"\1", " ".join(text.split()))) or "").casefold()


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
