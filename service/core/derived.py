"""Derived features: numbers that a version computes itself from the features that are sent."""

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from service.core.columnwise import Arrays, Columnwise, as_array, as_values, number_features
from service.core.compiler import Compiled, Unknown, Values, Vocabulary, compile_part
from service.core.errors import InvalidInput
from service.core.formatting import quote
from service.core.formulas import Expression
from service.core.values import MAX_NUMBER, FeatureType, Value

NAMED_FORMULA = re.compile(r"([^=]*[^=<>!])=([^=].*)", re.DOTALL)
MAX_DERIVED = 100


def split_named_formula(line: str) -> tuple[str, str] | None:
    """The two parts of NAME=FORMULA. None for any other text, such as the comparison a >= b."""
    parts = NAMED_FORMULA.fullmatch(line.strip())
    return (parts[1].strip(), parts[2].strip()) if parts else None


def derived_from(lines: Iterable[str]) -> dict[str, str]:
    """Parse lines of the form NAME=FORMULA, from the console or the command line."""
    found = {}
    for line in lines:
        parts = split_named_formula(line)
        if not parts:
            raise InvalidInput(f"Write the derived feature {quote(line)} as NAME=FORMULA.")
        name, formula = parts
        if name in found:
            raise InvalidInput(f"Two derived features are named {quote(name)}; rename one.")
        found[name] = formula
    return found


class Derivation(Expression):
    """A formula whose result is a feature's value. `Columnwise` evaluates it for many rows."""

    EXAMPLE = "arithmetic such as 12 * installment / annual_income"

    def __call__(self, features: Values) -> Value | Unknown:
        """The value, or why there is none."""
        try:
            return self._compiled(features, {})
        except TypeError:
            return Unknown("type", sorted(self.inputs))
        except OverflowError:
            return Unknown("arithmetic", sorted(self.inputs))

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_part(self.tree, self.vocabulary)


@dataclass(frozen=True)
class DerivedFeatures:
    # Each one's formula, by its name.
    texts: Mapping[str, str] = field(default_factory=dict)
    # Of the sent features that the formulas read. One without a type had no value in training.
    types: Mapping[str, FeatureType | None] = field(default_factory=dict)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)

    def __bool__(self) -> bool:
        return bool(self.texts)

    def __contains__(self, name: object) -> bool:
        return name in self.texts

    @cached_property
    def formulas(self) -> dict[str, Derivation]:
        """Each comes after those that it reads. Raises ValueError if they read each other."""
        parsed = {
            name: Derivation(self.texts[name], vocabulary=self.vocabulary)
            for name in sorted(self.texts)
        }
        graph = {name: sorted(formula.inputs & parsed.keys()) for name, formula in parsed.items()}
        try:
            return {name: parsed[name] for name in TopologicalSorter(graph).static_order()}
        except CycleError as error:
            circle = " reads ".join(map(repr, reversed(error.args[1])))
            raise ValueError(f"goes in a circle: {circle}; use another name") from None

    def sources(self, names: Iterable[str]) -> list[str]:
        """These names, with each derived one replaced by the sent features behind it."""
        found = (source for name in names for source in self._sources.get(name, [name]))
        return list(dict.fromkeys(found))

    def is_among(self, name: str, sent: Container[str]) -> bool:
        """Whether the feature, or else all that it is derived from, is among those `sent`."""
        return all(source in sent for source in self._sources.get(name, [name]))

    def upstream(self, names: Iterable[str]) -> set[str]:
        """These features and all that they are computed from, whether derived or sent."""
        found = set(names)
        for name, formula in reversed(self.formulas.items()):
            if name in found:
                found |= formula.inputs
        return found

    def reading(self, names: Collection[str]) -> list[str]:
        """The derived features whose values depend on any of these sent features."""
        return [name for name, own in self._sources.items() if any(map(own.__contains__, names))]

    def computed(self, columns: Mapping[str, Sequence[Value]]) -> dict[str, list[Value]]:
        """The derived features whose sources are all among the columns. Missing is None."""
        names = [name for name in self.formulas if self.is_among(name, columns)]
        sent = {name: as_array(columns[name], self.types.get(name)) for name in self.sources(names)}
        return {name: as_values(column) for name, column in self.in_arrays(names, sent).items()}

    def in_arrays(self, names: Collection[str], columns: Arrays) -> dict[str, NDArray]:
        """The named derived features, with NaN for missing. `columns` has all else they read."""
        known = dict(columns)
        for name, formula in self._columnwise.items():
            if name in names:
                results = formula(known, len(next(iter(columns.values()))))
                known[name] = np.where(abs(results) <= MAX_NUMBER, results, np.nan)
        return {name: known[name] for name in names}

    @cached_property
    def _columnwise(self) -> dict[str, Columnwise]:
        numbers = number_features(self.types) | self.texts.keys()
        return {
            name: Columnwise(formula.tree, self.vocabulary, numbers)
            for name, formula in self.formulas.items()
        }

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        return {name: sorted(self.upstream([name]) - self.texts.keys()) for name in self.formulas}
