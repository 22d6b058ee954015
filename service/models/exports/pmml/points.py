"""The table of points, as a `Characteristic` for each feature and for its share of its pairs."""

import json
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Axis, Scorecard, Term, interpolate
from service.models.artefacts import Artefact
from service.models.exports.expressions import Curve, IsMissing, sum_of_products
from service.models.exports.pmml.elements import (
    CATEGORY,
    Operand,
    apply,
    expression,
    joined,
    line,
    predicate,
    ref,
    tag,
)
from service.models.exports.pmml.fields import LocalFields, field_of, passes

ANY_OTHER = "(any other)"


class Points:
    """Adds the fields that place an applicant in the table, and gives expressions of them."""

    def __init__(self, card: Scorecard, artefact: Artefact, fields: LocalFields) -> None:
        self.card = card
        self._artefact = artefact
        self._fields = fields
        self._positions: list[tuple[Axis, str]] = []
        # By place in the card's terms, the field with the term's points.
        self._term_fields = [
            fields.add(f"term {number}", self._value(term.axes, term.points))
            for number, term in enumerate(card.terms, 1)
        ]
        self._shares_of_pairs = self._add_shares_of_pairs()

    def characteristics(self, feature: str) -> list[Element]:
        """An evaluator adds up those that share a code, so only the first has the baseline."""
        tables = [
            (feature, self._attributes(term)) for term, _ in self._terms_of(feature, axes=(1,))
        ]
        if feature in self._shares_of_pairs:
            share = _complex_attribute(tag("True"), ref(self._shares_of_pairs[feature]))
            tables.append((f"{feature} in pairs", [share]))
        return [
            tag(
                "Characteristic",
                *attributes,
                name=name,
                reasonCode=self._artefact.code_of(feature),
                baselineScore=0.0 if place else self.card.reference[feature],
            )
            for place, (name, attributes) in enumerate(tables)
        ]

    def contribution(self, feature: str) -> Element:
        """As in `Scorecard.contributions`."""
        parts = [field for _, field in self._terms_of(feature, axes=(1,))]
        if feature in self._shares_of_pairs:
            parts.append(self._shares_of_pairs[feature])
        return joined("sum", map(ref, parts))

    def most_gain(self, feature: str) -> Element:
        """The most points that another value of this feature alone would add."""
        now = joined("sum", (ref(field) for _, field in self._terms_of(feature)))
        return apply("-", joined("max", self._at_alternatives(feature)), now)

    def _at_alternatives(self, feature: str) -> Iterator[Element]:
        """The points of all the feature's terms, for each value of it that could be the best."""
        values = self.card.alternatives(feature)
        alone = np.zeros(len(values))
        for term, _ in self._terms_of(feature, axes=(1,)):
            alone += term.at({feature: values})
        pairs = [_along_partner(term, feature, values) for term, _ in self._terms_of(feature, (2,))]

        for place in _undominated(alone, [table for _, table in pairs]):
            in_pairs = (self._value([partner], table[place]) for partner, table in pairs)
            yield joined("sum", [alone[place], *in_pairs])

    def _terms_of(self, feature: str, axes: tuple[int, ...] = (1, 2)) -> list[tuple[Term, str]]:
        """The feature's terms that have so many axes, each with its field."""
        return [
            (term, field)
            for term, field in zip(self.card.terms, self._term_fields, strict=True)
            if feature in term.features and len(term.axes) in axes
        ]

    def _add_shares_of_pairs(self) -> dict[str, str]:
        """For each feature that is in a pair, the field with the points that it is credited."""
        shares: dict[str, list[Element]] = {}
        for term, field in zip(self.card.terms, self._term_fields, strict=True):
            if len(term.axes) == 1:
                continue
            credited = term.first_feature_points
            value = 0.0 if credited is None else self._value(term.axes, credited)
            of_first = ref(self._fields.add(f"{field}.first", value))
            first, second = term.features
            shares.setdefault(first, []).append(of_first)
            shares.setdefault(second, []).append(apply("-", ref(field), of_first))
        return {
            feature: self._fields.add(f"pairs.{feature}", joined("sum", parts))
            for feature, parts in shares.items()
        }

    def _value(self, axes: list[Axis], table: NDArray) -> Element:
        """For a pair: the applicant's share in each row of the table, times that row's value."""
        if len(axes) == 1:
            return _through_cells(self._position(axes[0]), table)
        down, across = map(self._position, axes)
        products = (
            apply("*", _through_cells(down, share), _through_cells(across, row))
            for share, row in zip(np.eye(len(table)), table, strict=True)
        )
        return joined("sum", products)

    def _position(self, axis: Axis) -> str:
        """The field with `Axis.locate` of the applicant's value."""
        for known, field in self._positions:
            if known == axis:
                return field
        cells = self._curve(Term([axis], np.arange(float(axis.size))))
        position: Operand = cells.points[0]
        if len(cells.knots) > 1:
            position = line(field_of(axis.feature), zip(cells.knots, cells.points, strict=True))
        for tests, cell in reversed(cells.cases):
            position = apply("if", joined("or", map(passes, tests)), cell, position)
        field = self._fields.add(f"cell.{axis.feature}", position)
        self._positions.append((axis, field))
        return field

    def _curve(self, term: Term) -> Curve:
        [[curve]] = sum_of_products(term, self._artefact)
        return curve

    def _attributes(self, term: Term) -> list[Element]:
        [axis] = term.axes
        if axis.type == "number":
            return list(_number_attributes(self._curve(term)))
        labels = [json.dumps(group, ensure_ascii=False) for group in axis.groups] + [ANY_OTHER]
        labelled = _labelled(self._position(axis), labels)
        field = self._fields.add(f"group.{axis.feature}", labelled, CATEGORY)
        return [
            _attribute(predicate(field, "equal", label), points)
            for label, points in zip(labels, term.points.tolist(), strict=True)
        ]


def _number_attributes(curve: Curve) -> Iterator[Element]:
    """An evaluator takes the first attribute that is true."""
    field = field_of(curve.feature)
    for tests, points in curve.cases:
        for test in tests:
            if isinstance(test, IsMissing):
                yield _attribute(tag("SimplePredicate", field=field, operator="isMissing"), points)
            else:
                yield from (
                    _attribute(predicate(field, "equal", code), points) for code in test.values
                )

    knots = list(zip(curve.knots, curve.points, strict=True))
    yield _attribute(predicate(field, "lessOrEqual", curve.knots[0]), curve.points[0])
    for low, high in pairwise(knots):
        yield _complex_attribute(predicate(field, "lessOrEqual", high[0]), line(field, [low, high]))
    yield _attribute(predicate(field, "greaterThan", curve.knots[-1]), curve.points[-1])


def _attribute(condition: Element, points: float) -> Element:
    return tag("Attribute", condition, partialScore=points)


def _complex_attribute(condition: Element, points: Element) -> Element:
    return tag("Attribute", condition, tag("ComplexPartialScore", points))


def _labelled(position: str, labels: list[str]) -> Element:
    bins = (
        tag(
            "DiscretizeBin",
            tag("Interval", closure="closedClosed", leftMargin=cell, rightMargin=cell),
            binValue=label,
        )
        for cell, label in enumerate(labels)
    )
    return tag("Discretize", *bins, field=position, dataType="string")


def _through_cells(position: str, values: NDArray) -> Element:
    """The line through a value for each cell. A cell amid equal values needs no knot."""
    changes = np.flatnonzero(np.diff(values))
    cells = np.union1d(changes, changes + 1)
    if not len(cells):
        return expression(values[0])
    return line(position, zip(cells.tolist(), values[cells].tolist(), strict=True))


def _along_partner(pair: Term, feature: str, values: list) -> tuple[Axis, NDArray]:
    """The pair's other axis, and for each of the feature's values the points in its cells."""
    side = pair.features.index(feature)
    positions = [pair.axes[side].locate(values)]
    by_partners_cell = pair.points if side else pair.points.T
    table = np.transpose([interpolate(points, positions) for points in by_partners_cell])
    return pair.axes[1 - side], table


def _undominated(alone: NDArray, in_pairs: list[NDArray]) -> list[int]:
    """The rows worth trying. One that another matches in every partner's cell adds nothing."""

    def dominates(row: int, other: int) -> bool:
        least_leads = ((table[row] - table[other]).min() for table in in_pairs)
        return alone[row] - alone[other] + sum(least_leads) >= 0

    kept: list[int] = []
    for row in range(len(alone)):
        if not any(dominates(other, row) for other in kept):
            kept = [other for other in kept if not dominates(row, other)] + [row]
    return kept
