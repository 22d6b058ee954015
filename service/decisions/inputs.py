"""Reading applications for the version that will decide them, a feature at a time."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import nan
from typing import Any, Literal, NamedTuple

import numpy as np

from cssvm.scoring import Category, Column, Number
from service.core.compiler import Values
from service.core.costs import FourCosts, four_costs
from service.core.errors import Fault
from service.core.formulas import FormulaError
from service.core.input_rules import InputRule
from service.core.notices import Notice, notice
from service.core.values import Value, as_type, is_number
from service.decisions.engine import Decisions, Inputs
from service.models.artefacts import Artefact
from service.models.training_range import was_ever_missing

# The version of the input parsing that new decisions use. See `StoredDecision.reading`.
READING = 3
ONLY_TRAINING = "is for training only; send gain and loss, all four costs, or no costs"
PLAIN_NUMBERS = {int, float, type(None)}
TO_ESTIMATE = (nan, nan, nan, nan)

CostSource = Literal["request", "formula", "estimated"]
# An application in its stored form.
Sent = Mapping[str, Any]


class Read(NamedTuple):
    """The engine's inputs, and what reading them found. A value with a fault is null."""

    inputs: Inputs
    cost_sources: list[CostSource]
    # By row.
    notices: Mapping[int, list[Notice]]
    faults: list[Fault]

    def faults_with(self, decisions: Decisions) -> list[Fault]:
        """The faults of reading, and those of an adjustment that had no result."""
        if not decisions.errors:
            return self.faults
        faulty = {fault.row for fault in self.faults}
        return self.faults + [
            Fault(row, error.field, str(error))
            for row, error in decisions.errors.items()
            if row not in faulty
        ]


@dataclass
class _Findings:
    notices: dict[int, list[Notice]] = field(default_factory=lambda: defaultdict(list))
    faults: list[Fault] = field(default_factory=list)


def read_inputs(
    artefact: Artefact,
    applications: Sequence[Sent],
    reading: int = READING,
    also_known: Container[str] = (),
) -> Read:
    """Names that are `also_known`, as to the other version of a split, are no fault."""
    found = _Findings()
    columns = _read_columns(artefact, applications, reading, found)
    for row, application in enumerate(applications):
        if application["features"].keys() != artefact.known_names:
            _check_names(artefact, application, row, also_known, found)
    for_model = artefact.respelled(columns)
    numbers = artefact.scorer.encoder.as_numbers(for_model)
    for feature in artefact.feature_ranges.unusual_features(numbers):
        _note_unusual_values(artefact, applications, feature, for_model[feature.name], found)
    costs, sources = _read_costs(artefact, applications, columns, found)
    policy_rows = _policy_rows(artefact, applications, columns)
    for_offers = _OfferReader(artefact, applications, columns).read
    inputs = Inputs(
        for_model, policy_rows, np.array(costs, float), read_for_offers=for_offers, numbers=numbers
    )
    return Read(inputs, sources, found.notices, found.faults)


def read_feature(
    artefact: Artefact, name: str, applications: Iterable[Sent], reading: int = READING
) -> list[Value]:
    return read_features(artefact, [name], applications, reading)[name]


def read_features(
    artefact: Artefact, names: Sequence[str], applications: Iterable[Sent], reading: int = READING
) -> dict[str, list[Value]]:
    """The features' values, for reports. One that is absent or cannot be read is null."""
    sent = _as_columns(applications, artefact.derived.sources(names))
    columns = {
        source: _read_column(artefact, source, values, reading, _Findings())
        for source, values in sent.items()
    }
    found = dict(artefact.respelled(columns))
    if any(name in artefact.derived for name in names):
        found |= artefact.derived.computed(columns)
    return {name: list(found[name]) for name in names}


class _OfferReader:
    """What the first decision did not need is read only when asked for, and only once."""

    def __init__(
        self, artefact: Artefact, applications: Sequence[Sent], columns: Mapping[str, list[Value]]
    ) -> None:
        self._artefact = artefact
        self._applications = applications
        self._columns = columns
        # By feature and row.
        self._read_late: dict[str, dict[int, Value]] = {}

    def read(self, rows: list[int]) -> dict[str, list[Value]]:
        """A value with a fault is null."""
        return {name: self._column(name, rows) for name in self._artefact.overlay.offers.types}

    def _column(self, name: str, rows: list[int]) -> list[Value]:
        artefact = self._artefact
        if artefact.read_whatever_the_costs.issuperset(artefact.derived.sources([name])):
            return [self._columns[name][row] for row in rows]
        values = self._read_late.setdefault(name, {})
        if unread := [row for row in rows if row not in values]:
            applications = [self._applications[row] for row in unread]
            values.update(zip(unread, read_feature(artefact, name, applications), strict=True))
        return [values[row] for row in rows]


def _read_columns(
    artefact: Artefact, applications: Sequence[Sent], reading: int, found: _Findings
) -> dict[str, list[Value]]:
    columns = _sent_columns(artefact, applications)
    # One look at all the numbers usually spares a look at each of their columns.
    numbers = chain.from_iterable(map(columns.__getitem__, artefact.plain_numbers))
    are_plain = PLAIN_NUMBERS.issuperset(map(type, numbers))
    names = artefact.other_than_plain_numbers if are_plain else artefact.read_names
    for name in names:
        columns[name] = _read_column(artefact, name, columns[name], reading, found)
    if artefact.derived:
        columns |= artefact.derived.computed(columns)
    return columns


def _sent_columns(artefact: Artefact, applications: Sequence[Sent]) -> dict[str, list[Value]]:
    """What only the cost formula reads is null in an application that has costs of its own."""
    columns = _as_columns(applications, artefact.read_names)
    for name in artefact.read_only_for_costs:
        pairs = zip(applications, columns[name], strict=True)
        columns[name] = [None if "costs" in application else value for application, value in pairs]
    return columns


def _as_columns(applications: Iterable[Sent], names: Sequence[str]) -> dict[str, list[Value]]:
    """Row by row, which is several times as quick as a pass for each column."""
    values: list[Value] = []
    for application in applications:
        values += map(application["features"].get, names)
    width = len(names)
    return {name: values[place::width] for place, name in enumerate(names)}


def _read_column(
    artefact: Artefact, name: str, sent: list[Value], reading: int, found: _Findings
) -> list[Value]:
    rule = artefact.rules.get(name)
    if rule and rule.keeps_numbers and PLAIN_NUMBERS.issuperset(map(type, sent)):
        return sent
    levels = artefact.plain_levels.get(name)
    if levels and reading == READING and levels.issuperset(sent):
        return sent
    if rule and reading == 2:
        rule = rule.without_letters()

    # By type too, since True == 1.
    known: dict[tuple[type, Value], tuple[Value, Notice | None]] = {}
    column: list[Value] = [None] * len(sent)
    for row, value in enumerate(sent):
        key = (type(value), value)
        try:
            if key not in known:
                known[key] = _read_value(rule, value, reading)
        except ValueError as error:
            found.faults.append(Fault(row, name, str(error)))
            continue
        column[row], warning = known[key]
        if warning:
            found.notices[row].append(warning.about(name))
    return column


def _read_value(rule: InputRule | None, value: Value, reading: int) -> tuple[Value, Notice | None]:
    if rule and rule.type:
        return (as_type(value, rule.type), None) if reading == 1 else rule.read(value)
    # It had no value in training, so it is read as what it looks like.
    is_text = isinstance(value, bool) or (isinstance(value, str) and not is_number(value))
    return as_type(value, "category" if is_text else "number"), None


def _check_names(
    artefact: Artefact, application: Sent, row: int, also_known: Container[str], found: _Findings
) -> None:
    sent = application["features"]
    has_costs = "costs" in application
    for name in artefact.read_names:
        if name in sent:
            continue
        is_for_formula = name in artefact.needed_for_costs and not has_costs
        if name in artefact.always_needed or is_for_formula:
            found.faults.append(Fault(row, name, notice("required")))
        elif name in artefact.encoded_names and not (has_costs or artefact.formula):
            found.notices[row].append(notice("rough_costs", name))
    for name in sent:
        if name not in artefact.known_names and name not in also_known:
            code = "unknown_feature.derived" if name in artefact.derived else "unknown_feature"
            found.faults.append(Fault(row, name, notice(code)))


def _note_unusual_values(
    artefact: Artefact,
    applications: Sequence[Sent],
    feature: Number | Category,
    column: Column,
    found: _Findings,
) -> None:
    unusual = _unusual_values(feature, column)
    if not unusual:
        return
    for row, value in enumerate(column):
        sent = applications[row]["features"]
        if value in unusual and artefact.derived.is_among(feature.name, sent):
            found.notices[row].append(unusual[value])


def _unusual_values(feature: Number | Category, column: Column) -> dict[Value, Notice]:
    """What to say of each value that is unlike those in training."""
    values: set[Any] = set(column)
    unusual: dict[Value, Notice] = {}
    if None in values and not was_ever_missing(feature):
        unusual[None] = notice("unseen_missing", feature.name)
    values.discard(None)
    if isinstance(feature, Category):
        for value in values - feature.places.keys():
            unusual[value] = notice("unknown_category", feature.name, value=value)
        return unusual
    low, high = feature.rounded_range
    for value in values:
        if value in feature.unseen_special:
            unusual[value] = notice("unseen_special_value", feature.name, value=value)
        elif not low <= value <= high and value not in feature.special:
            unusual[value] = notice("outside_range", feature.name, value=value, low=low, high=high)
    return unusual


def _read_costs(
    artefact: Artefact,
    applications: Sequence[Sent],
    columns: Mapping[str, list[Value]],
    found: _Findings,
) -> tuple[list[FourCosts], list[CostSource]]:
    """Each application's own costs, or else the formula's."""
    faulty = {fault.row for fault in found.faults}
    costs: list[FourCosts] = [TO_ESTIMATE] * len(applications)
    sources: list[CostSource] = ["estimated"] * len(applications)
    rows_without_costs = []
    for row, application in enumerate(applications):
        own = four_costs(application["costs"]) if "costs" in application else None
        if own:
            costs[row] = own
            sources[row] = "request"
            if own[:2] == own[2:]:
                found.notices[row].append(notice("no_stake"))
        elif row not in faulty:
            _check_lack_of_costs(artefact, application, row, found)
            rows_without_costs.append(row)
    if artefact.formula:
        names = artefact.formula_inputs
        values = ({name: columns[name][row] for name in names} for row in rows_without_costs)
        for row, result in zip(rows_without_costs, artefact.formula.costs(values), strict=True):
            if isinstance(result, FormulaError):
                found.faults.append(Fault(row, result.field, str(result)))
            else:
                costs[row] = result
                sources[row] = "formula"
    return costs, sources


def _check_lack_of_costs(artefact: Artefact, application: Sent, row: int, found: _Findings) -> None:
    if "costs" in application:
        found.faults.append(Fault(row, "misclassification", ONLY_TRAINING))
    for part in ("gain", "loss"):
        name = artefact.mapped.get(part, "")
        if application["features"].get(name):
            found.notices[row].append(notice("cost_not_used", name, part=part))


def _policy_rows(
    artefact: Artefact, applications: Sequence[Sent], columns: Mapping[str, list[Value]]
) -> list[Values]:
    """Each row's values of the features that the rules and adjustments read.

    A feature that was not sent has no key, since a rule may treat that otherwise than a null.
    """
    if not artefact.overlay:
        return []
    names = artefact.overlay.types
    derived = artefact.derived.texts
    return [
        {name: columns[name][row] for name in names if name in sent["features"] or name in derived}
        for row, sent in enumerate(applications)
    ]
