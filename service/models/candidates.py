"""The candidates for an offer: an application on each combination of the policy's other terms.

They are built in arrays, for many applicants at once. `decisions/offers.py` decides them.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.core.columnwise import Arrays, Columnwise, as_values, number_features
from service.core.compiler import Unknown, Vocabulary
from service.core.costs import MAX_MONEY
from service.core.derived import DerivedFeatures
from service.core.formatting import format_number
from service.core.formulas import CostFormula
from service.core.input_rules import InputRule
from service.core.offers import OfferFormula, VariedFeature
from service.core.overlay import Overlay
from service.core.spellings import KnownLevels
from service.core.values import Value, as_category

# A result this close to a short decimal is that decimal: 0.1 + 0.02 is 0.12.
BINARY_ERROR = 1e-14


class Candidates(NamedTuple):
    """An applicant's candidates are together, in the order in which they would be offered."""

    # The place of each one's applicant.
    applicants: NDArray
    # For each, its place in the list of every varied feature. 0 is the applicant's own value.
    places: NDArray
    # The varied features, and the derived ones that follow them.
    moved: dict[str, NDArray]
    # The gain and the loss, before `adjust`.
    stakes: NDArray

    def take(self, rows: NDArray) -> "Candidates":
        moved = {name: column[rows] for name, column in self.moved.items()}
        return Candidates(self.applicants[rows], self.places[rows], moved, self.stakes[rows])


class OtherValues:
    """What the formulas of one varied feature give, and which of that may be offered."""

    def __init__(self, feature: VariedFeature, overlay: Overlay, rule: InputRule | None) -> None:
        self.name = feature.name
        self._bounds = feature.bounds or (np.inf, -np.inf)
        self._levels = set(feature.levels)
        self._known_levels = KnownLevels(feature.levels)
        self._codes = [*overlay.codes.get(self.name, ()), *(rule.codes if rule else ())]
        numbers = number_features(overlay.offers.types)
        self.formulas = [OfferFormula(text, (), overlay.vocabulary) for text in feature.formulas]
        self._is_number = self.name in numbers
        self._on_columns = [
            Columnwise(formula.tree, overlay.vocabulary, numbers) for formula in self.formulas
        ]

    def of(self, own: Arrays) -> tuple[NDArray, NDArray]:
        """The values, and a mask of those that may be offered.

        Both have a row for each place, and a column for each applicant.
        """
        values, is_allowed = self._numbers(own) if self._is_number else self._categories(own)
        for place in range(1, len(values)):
            # A repeat would only give an earlier combination again.
            is_allowed[place] &= (values[:place] != values[place]).all(axis=0)
        # The applicant's own value is allowed whatever it is, and keeps its spelling.
        values[0] = own[self.name]
        is_allowed[0] = True
        return values, is_allowed

    def _numbers(self, own: Arrays) -> tuple[NDArray, NDArray]:
        sent = own[self.name]
        results = np.array([formula(own, len(sent)) for formula in self._on_columns])
        values = np.vstack([sent, np.where(results == sent, sent, _as_decimals(results))])
        lowest, highest = self._bounds
        is_allowed = (lowest <= values) & (values <= highest)
        for code in self._codes:
            is_allowed &= values != code
        return values, is_allowed

    def _categories(self, own: Arrays) -> tuple[NDArray, NDArray]:
        sent = own[self.name].tolist()
        results = [_levels_from(formula, own, len(sent)) for formula in self.formulas]
        values = [self._known_levels.respelled(column) for column in (sent, *results)]
        is_allowed = [[level in self._levels for level in column] for column in values]
        return np.array(values, object), np.array(is_allowed)


class CandidateBuilder:
    """A version's offers, its cost formula and its derived features, compiled once."""

    def __init__(
        self,
        overlay: Overlay,
        formula: CostFormula,
        derived: DerivedFeatures,
        rules: Mapping[str, InputRule],
    ) -> None:
        offers = overlay.offers
        numbers = number_features(offers.types) | derived.texts.keys()
        self._combinations = offers.combinations
        self._varied = [
            OtherValues(feature, overlay, rules.get(feature.name)) for feature in offers.varied
        ]
        self._derived = derived
        self._derived_that_move = derived.reading(offers.names)
        self._stakes = _on_columns(formula, overlay.vocabulary, numbers)

    def build(self, own: Arrays, stakes: NDArray) -> Candidates:
        """`own` are the features in the offers' `types`. `stakes` are the gains and the losses.

        A combination is left out if one of its values may not be offered, or if it has no costs.
        """
        by_feature = [feature.of(own) for feature in self._varied]
        is_allowed = np.ones((len(self._combinations), len(stakes)), bool)
        for (_, of_feature), its_places in zip(by_feature, self._combinations.T, strict=True):
            is_allowed &= of_feature[its_places]
        applicants, combinations = is_allowed.T.nonzero()
        places = self._combinations[combinations]

        moved = {
            feature.name: values[its_places, applicants]
            for feature, (values, _), its_places in zip(
                self._varied, by_feature, places.T, strict=True
            )
        }
        columns = {name: column[applicants] for name, column in own.items()} | moved
        moved |= self._derived.in_arrays(self._derived_that_move, columns)
        columns |= moved

        before = self._formula_stakes(own, len(stakes))
        after = self._formula_stakes(columns, len(applicants))
        scaled = _scaled(stakes[applicants], before[applicants], after)
        with_costs = np.flatnonzero((scaled <= MAX_MONEY).all(axis=1))
        return Candidates(applicants, places, moved, scaled).take(with_costs)

    def _formula_stakes(self, columns: Arrays, rows: int) -> NDArray:
        """NaN where /predict would refuse the result."""
        stakes = np.array([part(columns, rows) for part in self._stakes]).T
        return np.where((stakes >= 0) & (stakes <= MAX_MONEY), stakes, np.nan)


def _on_columns(
    formula: CostFormula, vocabulary: Vocabulary, numbers: Collection[str]
) -> list[Columnwise]:
    """The gain and the loss. They take a special value for the number that it is."""
    without_codes = replace(vocabulary, codes={})
    return [Columnwise(part.tree, without_codes, numbers) for part in formula.parts.values()]


def _scaled(own: NDArray, before: NDArray, after: NDArray) -> NDArray:
    """An applicant's own stakes, moved as the formula's move from `before` to `after`.

    A formula that gave 0 has no ratio, so its change is added.
    """
    with np.errstate(all="ignore"):
        return np.where(before == 0, own + after, own / before * after)


def _as_decimals(numbers: NDArray) -> NDArray:
    short = np.reshape(
        [float(format_number(number)) for number in numbers.ravel().tolist()], numbers.shape
    )
    with np.errstate(invalid="ignore"):
        return np.where(abs(short - numbers) <= BINARY_ERROR * abs(numbers), short, numbers)


def _levels_from(formula: OfferFormula, own: Arrays, rows: int) -> list[Value]:
    """Each applicant's result, spelled as a category's value. None where there is none."""

    def level(features: Mapping[str, Value]) -> Value:
        result = formula(features)
        return None if isinstance(result, Unknown) else as_category(result)

    if not formula.inputs:
        return [level({})] * rows
    inputs = {name: as_values(own[name]) for name in formula.inputs}
    return [level({name: inputs[name][row] for name in inputs}) for row in range(rows)]
