"""The editor of a table of points: what its form shows, and the training that it asks for."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from cssvm.scoring import boolean_levels
from service.console.forms import Form, as_typed, typed_number
from service.console.special_value_form import (
    CodeTick,
    SpecialValues,
    declared_codes,
    filled_ticks,
    found_codes,
    read_ticks,
    with_typed,
)
from service.core.errors import Fault, InvalidInput, ServiceError, invalid
from service.core.formatting import format_number
from service.data.snapshots import Snapshot
from service.models.evidence import Cell
from service.models.exports.table import bins_of, cells_by_feature
from service.models.record import special_values_of
from service.models.schemas import Version
from service.training.level_syntax import check_is_one_number
from service.training.schemas import TrainingRequest, special_values_from

NO_CHANGE = "Nothing was changed, so no version was trained. Edit a feature, or tick a code."

# A number's knots, or a category's groups of levels.
Bins = list[Any]


class Row(NamedTuple):
    cell: Cell
    # None for a feature that has points only in pairs, or none at all.
    points: float | None


@dataclass(frozen=True)
class FeatureFields:
    """One feature's part of the form."""

    name: str
    is_number: bool
    rows: list[Row]
    # Those of the table. They are what the form starts with.
    bins: Bins
    has_own_bins: bool
    # A category's levels from low to high, if it has an order.
    order: list[str]
    # The one that it has in the fit. None for a category without an order.
    direction: str | None
    own_direction: str | None
    is_dropped: bool

    def input(self, kind: str, place: int | None = None) -> str:
        """Knots and levels go by their place, so that no level's text is sent."""
        return Form.key(f"{kind}-" if place is None else f"{kind}{place}-", self.name)

    @cached_property
    def levels(self) -> list[str | None]:
        """Those that can be grouped. Merging a boolean's two would be dropping it."""
        levels = [] if self.is_number else [level for group in self.bins for level in group]
        return [] if boolean_levels(levels) else levels

    def filled(self) -> list[tuple[str, str]]:
        inputs = [(self.input("direction"), self.own_direction or "")]
        if self.is_dropped:
            inputs.append((self.input("drop"), "yes"))
        if self.is_number:
            texts = [as_typed(knot) for knot in self.bins]
        else:
            texts = [str(number) for number, group in enumerate(self.bins, 1) for _ in group]
        return inputs + [(self.input("bin", place), text) for place, text in enumerate(texts)]

    def edited_bins(self, form: Form) -> Bins | None:
        """None if they are as the table has them, and empty if the data is to choose again."""
        if form.text(self.input("reset")):
            return []
        if self.is_number:
            knots = self._read_knots(form)
            return None if knots == self.bins else knots
        groups = self._read_groups(form)
        return None if not groups or groups == self.bins else groups

    def _read_knots(self, form: Form) -> list[float]:
        names = [self.input("bin", place) for place in range(len(self.bins))]
        typed = [(name, form.text(name)) for name in names if form.text(name)]
        typed += [(self.input("add"), line) for line in form.lines(self.input("add"))]
        # A field has too few digits for some knots, and must not move them by being sent back.
        exact = {as_typed(knot): knot for knot in self.bins}
        knots: list[float] = []
        faults = []
        for name, text in typed:
            try:
                check_is_one_number(text)
                knot = exact[text] if text in exact else typed_number(text)
            except ValueError as error:
                faults.append(Fault(None, name, str(error)))
                continue
            if knot in knots:
                faults.append(Fault(None, name, f"{format_number(knot)} is a knot already"))
            knots.append(knot)
        if self.bins and not typed:
            faults.append(Fault(None, names[0], "keep a knot, or drop the feature"))
        if faults:
            raise invalid(faults)
        return sorted(knots)

    def _read_groups(self, form: Form) -> list[list[str | None]]:
        groups: dict[str | int, list[str | None]] = defaultdict(list)
        for place, level in enumerate(self.levels):
            # A level without a group stands alone.
            groups[form.text(self.input("bin", place)) or place].append(level)
        return [part for group in groups.values() for part in self._cut_at_gaps(group)]

    def _cut_at_gaps(self, group: list[str | None]) -> list[list[str | None]]:
        """Taking a level from the middle of an ordered group leaves a group on each side of it."""
        whole = next((before for before in self.bins if set(group) < set(before)), None)
        if not (self.order and whole):
            return [group]
        runs = groupby(whole, group.__contains__)
        return [list(run) for is_left, run in runs if is_left]

    def labels(self) -> dict[str, str]:
        """What an error calls each of its inputs."""
        knots = {self.input("bin", place): self.name for place in range(len(self.bins))}
        return knots | {self.input("add"): self.name, f"bins.{self.name}": self.name}


@dataclass(frozen=True)
class TableForm:
    version: Version
    # The version's data set, as it is now.
    snapshot: Snapshot

    @cached_property
    def features(self) -> list[FeatureFields]:
        """In the table's order. Then come those without points, and last the dropped ones."""
        options = self.version.options
        table = self.version.evidence["scorecard"]
        types = {feature["name"]: feature["type"] for feature in self.version.features}
        cells = cells_by_feature(table)
        points = {
            term["features"][0]: term["points"]
            for term in table["terms"]
            if len(term["features"]) == 1
        }
        # Bringing one of these back would change nothing.
        never_inputs = {*(options.get("protected") or ()), options.get("weight_feature")}
        dropped = [name for name in options["exclude"] if name not in never_inputs]
        own_bins = options.get("bins") or {}
        orders = self.version.orders or {}
        return [
            FeatureFields(
                name=name,
                is_number=types.get(name) == "number",
                rows=_rows(cells.get(name, []), points.get(name)),
                bins=bins_of(cells.get(name, [])),
                has_own_bins=name in own_bins,
                order=orders[name]["levels"] if name in orders else [],
                direction=self.version.monotone.get(name),
                own_direction=(options.get("monotone") or {}).get(name),
                is_dropped=name in dropped,
            )
            for name in dict.fromkeys([*cells, *types, *dropped])
        ]

    @cached_property
    def codes(self) -> list[CodeTick]:
        declared = self.version.options.get("special_values")
        names = [feature.name for feature in self.features]
        return declared_codes(declared) + found_codes(self.snapshot.summary, declared, names)

    @property
    def has_same_data(self) -> bool:
        return self.snapshot.sequence == self.version.data["snapshot"]

    def filled(self) -> Form:
        inputs = [pair for feature in self.features for pair in feature.filled()]
        return Form(inputs + filled_ticks(self.codes))

    def read(self, form: Form) -> TrainingRequest:
        options = self.version.options
        edited_bins, special_values = self._read_typed(form)
        excluded = self._read_excluded(form)
        bins = self._bins_to_ask(edited_bins, special_values, excluded)
        asked: dict[str, Any] = {
            "exclude": excluded,
            "monotone": self._read_directions(form) or None,
            "special_values": special_values or None,
        }
        changed = {
            name: value
            for name, value in asked.items()
            if (value or None) != (options.get(name) or None)
        }
        if not (bins or changed):
            raise InvalidInput(NO_CHANGE)
        return TrainingRequest(
            model=self.version.model,
            like=self.version.version,
            bins=bins,
            # `like` leaves it out, but on the same loans the two must count the same outcomes.
            as_of=options.get("as_of") if self.has_same_data else None,
            activate=False,
            **changed,
        )

    def _read_typed(self, form: Form) -> tuple[dict[str, Bins], SpecialValues]:
        """The edited bins, and all special values. It raises all their faults at once."""
        faults: list[Fault] = []
        try:
            special_values = self._read_special_values(form)
        except ServiceError as error:
            faults += error.faults or [Fault(None, "special_values", error.notices[0])]
        bins = {}
        for feature in self.features:
            try:
                edited = feature.edited_bins(form)
            except ServiceError as error:
                faults += error.faults
                continue
            if edited is not None:
                bins[feature.name] = edited
        if faults:
            raise invalid(faults)
        return bins, special_values

    def _read_excluded(self, form: Form) -> list[str]:
        is_dropped = {
            feature.name: bool(form.text(feature.input("drop"))) for feature in self.features
        }
        names = dict.fromkeys([*self.version.options["exclude"], *is_dropped])
        return [name for name in names if is_dropped.get(name, True)]

    def _read_directions(self, form: Form) -> dict[str, str]:
        """A dropped feature has no field, and keeps its direction for when it comes back."""
        directions = dict(self.version.options.get("monotone") or {})
        for feature in self.features:
            if feature.direction:
                directions[feature.name] = form.text(feature.input("direction"))
        return {name: direction for name, direction in directions.items() if direction}

    def _read_special_values(self, form: Form) -> SpecialValues:
        ticked = read_ticks(form, self.codes)
        return with_typed(ticked, special_values_from(form.lines("special_values")))

    def _bins_to_ask(
        self, edited: dict[str, Bins], codes: SpecialValues, excluded: list[str]
    ) -> dict[str, Bins | None]:
        """Those that differ from the version's options. None lets the data choose again."""
        before = self.version.options.get("bins") or {}
        with_codes = self.version.options | {"special_values": codes}
        asked = {}
        for feature in self.features:
            bins = edited.get(feature.name, before.get(feature.name))
            if bins is None or feature.name in excluded:
                continue
            if feature.is_number:
                # A knot that has just been ticked as a code gets a cell of its own instead.
                own_codes = special_values_of(with_codes, feature.name)
                bins = [knot for knot in bins if knot not in own_codes]
            if bins != before.get(feature.name):
                asked[feature.name] = bins or None
        return asked


def _rows(cells: list[Cell], points: list[float] | None) -> list[Row]:
    return [Row(cell, points[place] if points else None) for place, cell in enumerate(cells)]
