"""Which column of a table holds which part of an application."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from service.core.application import NOT_TAKEN_UP
from service.core.costs import COST_NAMES
from service.core.errors import Fault, invalid
from service.core.fields import UNSTORABLE
from service.core.formatting import quote
from service.core.input_rules import cell_text
from service.core.notices import notice
from service.core.size_limits import MAX_NAME_LENGTH, check_feature_count
from service.core.values import FeatureType
from service.data.reading.columns.texts import outcome_key
from service.data.reading.options import Columns
from service.data.reading.summary import Summary
from service.data.reading.table import TextTable, loose_name, matching, plain_name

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
    "outcome_at": ("outcome_at", "outcome_date_column"),
}
OWN_COLUMNS = {column: field for field, (column, _) in FIELDS.items()}
LOOSE_COLUMNS = {loose_name(column): field for column, field in OWN_COLUMNS.items()}
# Known only afterwards, and passed over when deciding, so that a past file can be scored as it is.
HINDSIGHT = ("outcome", "outcome_at", "misclassification", "realised_profit")
# An export has these fields before its features, and the others after them.
LEADING = ("application_id", "applied_at", "outcome")
CLOSING = [field for field in FIELDS if field not in LEADING]
# An export puts this before a feature that has the name of one of our own columns.
FEATURE_PREFIX = "feature."
# The usual words for an open loan, which need no option.
STILL_OPEN = ("current", "open", "active")
# What pandas calls a data frame's row labels when it saves them.
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


@dataclass
class Layout:
    # Of the table's columns. Empty for one that is dropped.
    names: list[str]
    # The place of each of our fields, and of each feature.
    fields: dict[str, int] = field(default_factory=dict)
    features: dict[str, int] = field(default_factory=dict)
    # The rest is what the options say, in the names of the table.
    # By field, the column that holds it.
    mapped: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    declared: dict[str, FeatureType] = field(default_factory=dict)
    # The spellings of a missing value, by column. Those under None hold for every column.
    missing: dict[str | None, list[str]] = field(default_factory=dict)
    outcome_values: dict[str, str | None] = field(default_factory=dict)
    # These mean an open loan, unless `outcome_values` has them.
    open_words: Collection[str] = STILL_OPEN

    @property
    def present(self) -> list[str]:
        return [name for name in self.names if name]

    @property
    def unclaimed(self) -> set[str]:
        """The columns that no option maps or ignores."""
        return set(self.present) - set(self.ignored)

    @property
    def field_columns(self) -> dict[str, str]:
        """The name of each field's column."""
        return {field: self.names[place] for field, place in self.fields.items()}

    def missing_in(self, name: str) -> set[str]:
        return {*self.missing.get(None, ()), *self.missing.get(name, ())}


def closing_fields(with_end_dates: bool) -> list[str]:
    """The fields after an export's features."""
    return [field for field in CLOSING if with_end_dates or field != "outcome_at"]


def export_header(features: list[str], closing: list[str]) -> list[str]:
    return [*LEADING, *features, *(FIELDS[field][0] for field in closing)]


def is_export(header: list[str]) -> bool:
    closing = closing_fields(with_end_dates=header[-1] == "outcome_at")
    features = header[len(LEADING) : -len(closing)]
    return header == export_header(features, closing)


def header_test(options: Columns, known: Summary) -> Callable[[str], bool]:
    """Tells whether a cell is a name that the header can be expected to have."""
    names = [*OWN_COLUMNS, *_named_columns(options), *known.rules, *known.ignored]
    expected = set(map(loose_name, names))
    return lambda cell: loose_name(cell) in expected


def ignored_names(options: Columns, known: Summary) -> list[str]:
    """The columns whose cells need not be read: ignored now, or by an earlier upload."""
    wanted = [*OWN_COLUMNS, *_named_columns(options), *known.types, *known.mapped.values()]
    loosely_wanted = set(map(loose_name, wanted))
    earlier = [name for name in known.ignored if loose_name(name) not in loosely_wanted]
    return [*options.ignore, *earlier]


def lay_out(table: TextTable, options: Columns, known: Summary, deciding: bool = False) -> Layout:
    """Give each column its role.

    The options come first, then our own names for columns, then what the data set remembers.
    """
    layout = Layout(_column_names(table, options, known, deciding))
    _read_column_options(layout, options)
    _check_names(table, layout)
    left_out = _still_left_out(layout, known)
    if table.form:
        layout.mapped = _earlier_mapping(layout, known, left_out) | layout.mapped
    _assign_roles(table, layout, known, set() if deciding else left_out)
    if deciding:
        for name in HINDSIGHT:
            layout.fields.pop(name, None)
    _check_features(layout, known, table.header_row)
    _read_missing_option(table, layout, options)
    _read_outcome_options(layout, options)
    _recall_outcome_values(layout, known)
    return layout


def lay_out_fields(table: TextTable, options: Columns, roles: Collection[str]) -> Layout:
    """For a file of which only these fields are read. Its other columns may have any names."""
    names = _column_names(table, options, Summary(), deciding=True)
    named = {matching(name, names) for name in _named_columns(options)}
    wanted = named | {name for name in names if LOOSE_COLUMNS.get(loose_name(name)) in roles}
    layout = Layout([name if name in wanted else "" for name in names])
    _read_column_options(layout, options)
    _check_names(table, layout)
    _assign_roles(table, layout, Summary(), left_out=set())
    layout.names = names
    layout.features = {
        name: place for place, name in enumerate(names) if name and name not in wanted
    }
    _read_missing_option(table, layout, options)
    _read_outcome_options(layout, options)
    return layout


def _column_names(table: TextTable, options: Columns, known: Summary, deciding: bool) -> list[str]:
    """A file's column that differs from the data set's only in case or spacing takes its name.

    A column without a name is dropped if it is empty, or if no model could ask for it.
    """
    given = table.names or []
    seen = {*known.rules, *known.ignored}
    asked_for = seen.union(_named_columns(options))
    unmatched = seen - set(given) if table.form else set()

    def name_if_unnamed(place: int) -> str:
        numbered = f"column_{place + 1}"
        if numbered in asked_for:
            return numbered
        is_kept = not deciding and table.cells[str(place)].str.contains(r"\S").any()
        return numbered if is_kept else ""

    def without_prefix(name: str) -> str:
        bare = name.removeprefix(FEATURE_PREFIX)
        is_ours = LOOSE_COLUMNS.get(loose_name(bare)) == "outcome_at"
        return bare if is_ours and bare in unmatched and name not in seen else name

    names = [without_prefix(name) or name_if_unnamed(place) for place, name in enumerate(given)]
    return [matching(name, unmatched) if name and name not in seen else name for name in names]


def _read_column_options(layout: Layout, options: Columns) -> None:
    """Fill in which columns the options map, ignore, or declare a type for."""
    present = layout.present
    for role, name in _named_fields(options).items():
        layout.mapped[role] = matching(name, present)
    ignore = dict.fromkeys(matching(name, present) for name in options.ignore)
    layout.ignored = [*layout.mapped.values(), *ignore]
    for name in options.category:
        layout.declared[matching(name, present)] = "category"
    for name in options.number:
        column = matching(name, present)
        if layout.declared.get(column) == "category":
            raise invalid([Fault(None, "number", f"{quote(name)} is also named as a category")])
        layout.declared[column] = "number"


def _check_names(table: TextTable, layout: Layout) -> None:
    present = layout.present
    absent = "is not in the header" if table.form else "is in no application"
    unusable = f"is not a name of up to {MAX_NAME_LENGTH} characters without a NUL"
    problems = [(name, absent) for name in layout.ignored if name not in present]
    problems += [(name, "is in the header twice") for name in _repeated(present)]
    problems += [(name, "is named by two options") for name in _repeated(layout.ignored)]
    for name in layout.unclaimed:
        if len(name) > MAX_NAME_LENGTH or UNSTORABLE.search(name):
            problems.append((quote(name), unusable))
    if problems:
        raise invalid([Fault(table.header_row, name, problem) for name, problem in problems])


def _still_left_out(layout: Layout, known: Summary) -> set[str]:
    """What was once left out stays out, unless it is a feature again or an option makes it one."""
    features = {*known.types, *layout.declared}
    return layout.unclaimed.intersection(known.ignored) - features


def _earlier_mapping(layout: Layout, known: Summary, left_out: set[str]) -> dict[str, str]:
    """The data set's column for each field that the file does not have under our own name."""
    new_names = layout.unclaimed - left_out - known.types.keys()
    under_own_name = {LOOSE_COLUMNS.get(loose_name(name)) for name in new_names}
    return {
        role: name
        for role, name in known.mapped.items()
        if name in left_out and role not in under_own_name
    }


def _assign_roles(table: TextTable, layout: Layout, known: Summary, left_out: set[str]) -> None:
    """Fill in the places of the fields and of the features."""
    layout.fields = {role: layout.names.index(name) for role, name in layout.mapped.items()}
    claimed = {*layout.ignored, *layout.mapped.values()}
    features = {*known.types, *layout.declared}
    for place, name in enumerate(layout.names):
        is_row_label = PANDAS_INDEX.fullmatch(name) and name not in features
        if not name or name in claimed or is_row_label:
            continue
        role = _field_of(name, known, layout.names) if table.form else None
        if role is None and name in left_out:
            table.warnings.append(notice("left_out", name))
        elif role is None:
            layout.features[name] = place
        elif role not in layout.fields:
            layout.fields[role] = place
        elif role not in layout.mapped:
            problem = f"is a second {role} column; ignore one"
            raise invalid([Fault(table.header_row, name, problem)])


def _field_of(name: str, known: Summary, header: list[str]) -> str | None:
    """The field that a file's column holds, if it has one of our own names."""
    # A feature that the data set has as ApplicationId stays one.
    if name in known.types and plain_name(name) not in OWN_COLUMNS:
        return None
    role = LOOSE_COLUMNS.get(loose_name(name))
    # Earlier releases made a feature of this column, and their versions still ask for it.
    if role == "outcome_at" and name in known.types and FEATURE_PREFIX + name not in header:
        return None
    return role


def _check_features(layout: Layout, known: Summary, row: int | None) -> None:
    if not layout.features:
        raise invalid([Fault(row, None, "no column is a feature")])
    check_feature_count(len({*layout.features, *known.types} - {*layout.ignored}))
    for name, kind in layout.declared.items():
        if name not in layout.features:
            raise invalid([Fault(None, kind, f"{quote(name)} is not a feature of this upload")])
        rule = known.rules.get(name)
        if rule and rule.type not in (None, kind):
            message = f"{quote(name)} is a {rule.type} in this data set; import into a new one"
            raise invalid([Fault(None, kind, message)])


def _read_missing_option(table: TextTable, layout: Layout, options: Columns) -> None:
    for option in options.missing:
        name, cell = _column_and_cell(option, layout.names)
        layout.missing.setdefault(name, []).append(cell_text(cell).lower())
        if name is None and ":" in option and option[0].isalpha():
            # Most likely the column's name is misspelt.
            misspelt = option.partition(":")[0]
            table.warnings.append(notice("missing_everywhere", misspelt, option=option))


def _column_and_cell(option: str, names: list[str]) -> tuple[str | None, str]:
    """Split inquiries:-9 at the first colon that follows a column's name. Names may hold colons."""
    for place, character in enumerate(option):
        if character == ":" and place > 0:
            name = matching(option[:place], names)
            if name in names:
                return name, option[place + 1 :]
    return None, option


def _read_outcome_options(layout: Layout, options: Columns) -> None:
    spellings = {
        "good": options.good,
        "bad": options.bad,
        NOT_TAKEN_UP: options.not_taken_up,
        None: options.unknown,
    }
    for outcome, values in spellings.items():
        for value in values:
            key = outcome_key(value)
            if layout.outcome_values.get(key, outcome) != outcome:
                raise invalid([Fault(None, "outcome", f"{quote(value)} is mapped to two outcomes")])
            layout.outcome_values[key] = outcome


def _recall_outcome_values(layout: Layout, known: Summary) -> None:
    """Add what earlier uploads said of the values in the same column."""
    if "outcome" not in layout.fields:
        return
    given = layout.outcome_values
    earlier = known.outcome_values.get(layout.field_columns["outcome"], {})
    # If one value has changed its meaning, the others may have too.
    if all(given.get(value, outcome) == outcome for value, outcome in earlier.items()):
        layout.outcome_values = earlier | given
    # A word that has stood for an ending in this data set is asked about, not assumed.
    mappings = known.outcome_values.values()
    endings = {value for mapping in mappings for value, outcome in mapping.items() if outcome}
    layout.open_words = set(STILL_OPEN) - endings


def _named_fields(options: Columns) -> dict[str, str]:
    """By field, the column that an option names for it."""
    named = {role: getattr(options, option) for role, (_, option) in FIELDS.items() if option}
    return {role: name for role, name in named.items() if name}


def _named_columns(options: Columns) -> list[str]:
    return [*_named_fields(options).values(), *options.ignore, *options.category, *options.number]


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
