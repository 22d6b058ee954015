"""A policy's offers: the other terms on which the lender would grant a loan that it declines."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from service.core.derived import Derivation, split_named_formula
from service.core.errors import InvalidInput
from service.core.formatting import quote
from service.core.values import FeatureType

MAX_COMBINATIONS = 50
MAX_OFFERS = 3


class OfferFormula(Derivation):
    """Gives another value of one feature: a number, or a category's level."""

    EXAMPLE = "arithmetic such as 0.5 * amount, or a level in quotes such as '36 months'"


@dataclass(frozen=True)
class VariedFeature:
    """One entry of `policy.offers`, with the values that training had of its feature."""

    name: str
    formulas: list[str]
    # Of a number: the lowest and the highest value that may be offered. None allows none.
    bounds: tuple[float, float] | None = None
    # Of a category: the levels that may be offered.
    levels: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Offers:
    # In the order of their names, since a JSON object has no order of its own.
    varied: list[VariedFeature] = field(default_factory=list)
    # The features that an offer is computed from: the varied ones, and the inputs of their
    # formulas, of the cost formula and of the derived features that an offer moves.
    types: dict[str, FeatureType | None] = field(default_factory=dict)

    @classmethod
    def of(cls, formulas: Mapping[str, list[str]]) -> "Offers":
        """As they were asked for. Nothing can be offered until the data has given the ranges."""
        return cls([VariedFeature(name, formulas[name]) for name in sorted(formulas)])

    def __bool__(self) -> bool:
        return bool(self.varied)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name for feature in self.varied]

    @cached_property
    def expressions(self) -> list[OfferFormula]:
        return [OfferFormula(text) for feature in self.varied for text in feature.formulas]

    @cached_property
    def inputs(self) -> set[str]:
        """The varied features, and those that their formulas read."""
        return set(self.names).union(*(expression.inputs for expression in self.expressions))

    @cached_property
    def combinations(self) -> NDArray:
        """A row of places for each, in the order of offering. Place 0 is the applicant's own value.

        Of those with equal sums, one that changes fewer features comes first. Then the one that
        goes further in the first feature does.
        """
        every = product(*(range(len(feature.formulas), -1, -1) for feature in self.varied))
        in_order = sorted(every, key=lambda places: (sum(places), -places.count(0)))
        return np.array(in_order[1:])


def within_limit(formulas: dict[str, list[str]]) -> dict[str, list[str]]:
    """The application as it was sent is no combination."""
    count = math.prod(len(texts) + 1 for texts in formulas.values()) - 1
    if count > MAX_COMBINATIONS:
        raise ValueError(
            f"gives {count:,} combinations, since each feature may also stay as it is; list fewer "
            f"formulas, so that there are at most {MAX_COMBINATIONS}"
        )
    return formulas


def offers_from(lines: Iterable[str]) -> dict[str, list[str]]:
    """Parse lines of the form FEATURE=FORMULA. A feature's formulas keep their order."""
    formulas: dict[str, list[str]] = {}
    for line in lines:
        parts = split_named_formula(line)
        if not parts:
            raise InvalidInput(
                f"Write the offer {quote(line)} as FEATURE=FORMULA, such as amount=0.5 * amount."
            )
        name, formula = parts
        formulas.setdefault(name, []).append(formula)
    return formulas
