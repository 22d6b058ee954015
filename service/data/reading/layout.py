"""Which column of a table holds which part of an application."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from service.core.costs import COST_NAMES
from service.core.errors import Fault, invalid
from service.core.fields import UNSTORABLE
from service.core.formatting import quote
from service.core.input_rules import cell_text
from service.core.notices import notice
from service.core.size_limits import MAX_NAME_LENGTH, check_feature_count
from service.core.values import FeatureType
from service.data.reading.columns.texts import outcome_key
from service.data.reading.names import loose_name, matching, plain_name
from service.data.reading.options import Columns
from service.data.reading.summary import Summary
from service.data.reading.table import Table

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
LOOSE_COLUMNS = {loose_name(column): field for column, field in OWN_COLUMNS.items()}
# Known only afterwards, and passed over when deciding, so that a past file can be scored as it is.
HINDSIGHT = ("outcome", "misclassification", "realised_profit")
# An export has these fields before its features, and the others after them.
LEADING = ("application_id", "applied_at", "outcome")
CLOSING = [field for field in FIELDS if field not in LEADING]
# What pandas calls a data frame's row labels when it saves them.
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass
class Layout:
    names: list[str]
    # The place of each of our fields, and of each feature.
    fields: dict[str, int] = field(default_factory=dict)
    features: dict[str, int] = field(default_factory=dict)
    # The rest is what the options say, in the names of the table.
    mapped: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    declared: dict[str, FeatureType] = field(default_factory=dict)
    # By the column to which they are kept; None for every column.
    missing: dict[str | None, list[str]] = field(default_factory=dict)
    outcome_values: dict[str, str | None] = field(default_factory=dict)

    def missing_in(self, name: str) -> set[str]:
        return {*self.missing.get(None, ()), *self.missing.get(name, ())}


def export_header(features: list[str]) -> list[str]:
    return [*LEADING, *features, *(FIELDS[field][0] for field in CLOSING)]


def is_export(header: list[str]) -> bool:
    return header == export_header(header[len(LEADING) : -len(CLOSING)])


def header_test(options: Columns, known: Summary) -> Callable[[str], bool]:
    """Tells whether a cell is a name that the header can be expected to have."""
    names = [*OWN_COLUMNS, *_named_columns(options), *known.rules, *known.ignored]
    expected = set(map(loose_name, names))
    return lambda cell: loose_name(cell) in expected


def ignored_names(options: Columns, known: Summary) -> list[str]:
    """By the option, or since an earlier upload. Their cells need not be read."""
    wanted = [*OWN_COLUMNS, *_named_columns(options), *known.types, *known.mapped.values()]
    earlier = (name for name in known.ignored if loose_name(name) not in map(loose_name, wanted))
    return [*options.ignore, *earlier]


def lay_out(table: Table, options: Columns, known: Summary, deciding: bool = False) -> Layout:
    """The options come first, then our own names for columns, then what the data set remembers."""
    layout = Layout(_column_names(table, options, known, deciding))
    present, row = [name for name in layout.names if name], table.header_row
    layout.mapped = {f: matching(name, present) for f, name in _named_fields(options).items()}
    ignore = list(dict.fromkeys(matching(name, present) for name in options.ignore))
    for kind in ("category", "number"):
        for name in getattr(options, kind):
            if layout.declared.setdefault(matching(name, present), kind) != kind:
                raise invalid([Fault(None, kind, f"{quote(name)} is also named as a category")])
    layout.ignored = [*layout.mapped.values(), *ignore]
    free = {*present} - {*layout.ignored}
    problems = {
        "is not in the header" if table.form else "is in no application": [
            name for name in layout.ignored if name not in present
        ],
        "is in the header twice": _repeated(present),
        "is named by two options": _repeated(layout.ignored),
        f"is not a name of up to {MAX_NAME_LENGTH} characters without a NUL": [
            quote(name) for name in free if len(name) > MAX_NAME_LENGTH or UNSTORABLE.search(name)
        ],
    }
    if faults := [Fault(row, name, text) for text in problems for name in problems[text]]:
        raise invalid(faults)
    # What was once left out stays out, unless it is a feature again or an option makes it one.
    left_out = free & {*known.ignored} - known.types.keys() - layout.declared.keys()
    if table.form:
        own = {LOOSE_COLUMNS.get(loose_name(name)) for name in free - left_out - known.types.keys()}
        earlier = {f: n for f, n in known.mapped.items() if n in left_out and f not in own}
        layout.mapped = earlier | layout.mapped
    _assign(table, layout, known, set() if deciding else left_out)
    layout.fields = {f: p for f, p in layout.fields.items() if not (deciding and f in HINDSIGHT)}
    _check_features(layout, known, row)
    _read_values_of_options(table, layout, options, known)
    return layout


def _assign(table: Table, layout: Layout, known: Summary, left_out: set[str]) -> None:
    layout.fields = {field: layout.names.index(name) for field, name in layout.mapped.items()}
    for place, name in enumerate(layout.names):
        # A feature that the data set has as ApplicationId stays one.
        is_kept = not table.form or (name in known.types and plain_name(name) not in OWN_COLUMNS)
        own = None if is_kept else LOOSE_COLUMNS.get(loose_name(name))
        if not name or name in (*layout.ignored, *layout.mapped.values()) or own in layout.mapped:
            continue
        if PANDAS_INDEX.fullmatch(name) and name not in {*known.types, *layout.declared}:
            continue
        if own is None and name in left_out:
            table.warnings.append(notice("left_out", name))
        elif own is None:
            layout.features[name] = place
        elif layout.fields.setdefault(own, place) != place:
            row = table.header_row
            raise invalid([Fault(row, name, f"is a second {own} column; ignore one")])


def _check_features(layout: Layout, known: Summary, row: int | None) -> None:
    if not layout.features:
        raise invalid([Fault(row, None, "no column is a feature")])
    check_feature_count(len({*layout.features, *known.types} - {*layout.ignored}))
    for name, kind in layout.declared.items():
        if name not in layout.features:
            raise invalid([Fault(None, kind, f"{quote(name)} is not a feature of this upload")])
        if (rule := known.rules.get(name)) and rule.type not in (None, kind):
            message = f"{quote(name)} is a {rule.type} in this data set; import into a new one"
            raise invalid([Fault(None, kind, message)])


def _read_values_of_options(table: Table, layout: Layout, options: Columns, known: Summary) -> None:
    for option in options.missing:
        splits = [(option[:at], option[at + 1 :]) for at, c in enumerate(option) if c == ":"]
        found = [(matching(n, layout.names), cell) for n, cell in splits if n]
        name, cell = next((each for each in found if each[0] in layout.names), (None, option))
        layout.missing.setdefault(name, []).append(cell_text(cell).lower())
        if name is None and splits and option[0].isalpha():
            table.warnings.append(notice("missing_everywhere", splits[0][0], option=option))
    for outcome, values in (("good", options.good), ("bad", options.bad), (None, options.unknown)):
        for value in values:
            if layout.outcome_values.setdefault(outcome_key(value), outcome) != outcome:
                raise invalid([Fault(None, "outcome", f"{quote(value)} is mapped to two outcomes")])
    if "outcome" in layout.fields:
        earlier = known.outcome_values.get(layout.names[layout.fields["outcome"]], {})
        # If one value has changed its meaning, the others may have too.
        if all(layout.outcome_values.get(value, was) == was for value, was in earlier.items()):
            layout.outcome_values = earlier | layout.outcome_values


def _column_names(table: Table, options: Columns, known: Summary, deciding: bool) -> list[str]:
    """A file's column that differs from the data set's only in case or spacing takes its name.

    A column without a name is dropped if it is empty, or if no model could ask for it.
    """
    seen, given = {*known.rules, *known.ignored}, table.names or []
    unclaimed, names = seen - {*given} if table.form else set(), []
    for place, name in enumerate(given):
        numbered = f"column_{place + 1}"
        if not name and (
            numbered in seen.union(_named_columns(options))
            or (not deciding and table.cells[str(place)].str.contains(r"\S").any())
        ):
            name = numbered
        names.append(name if not name or name in seen else matching(name, unclaimed))
    return names


def _named_fields(options: Columns) -> dict[str, str]:
    naming = ((field, option) for field, (_, option) in FIELDS.items() if option)
    return {field: name for field, option in naming if (name := getattr(options, option))}


def _named_columns(options: Columns) -> list[str]:
    return [*_named_fields(options).values(), *options.ignore, *options.category, *options.number]


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
