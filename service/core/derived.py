"""Derived features: numbers that a version computes itself from the features that are sent."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from service.core.compiler import Compiled, Unknown, Values, Vocabulary, compile_derivation
from service.core.formulas import Expression
from service.core.values import MAX_NUMBER, FeatureType, Value

MAX_DERIVED = 100
NO_FIGURES: Values = {}
# By derived feature and then by source: 1 if it rises with the source, -1 if it falls, and 0 if it
# may do either.
Slopes = dict[str, dict[str, int]]


class Derivation(Expression):
    """The formula of one derived feature. A condition gives 1 or 0."""

    EXAMPLE = "arithmetic such as 12 * installment / annual_income"

    def __call__(self, features: Values) -> float | Unknown:
        """The number, or why there is none."""
        try:
            result = self._compiled(features, NO_FIGURES)
            if isinstance(result, Unknown):
                return result
            number = result + 0.0
        except TypeError:
            return Unknown("type", sorted(self.inputs))
        except OverflowError:
            return Unknown("arithmetic", sorted(self.inputs))
        return number if abs(number) <= MAX_NUMBER else Unknown("arithmetic", sorted(self.inputs))

    def column(self, columns: Mapping[str, Sequence[Value]], rows: int) -> list[Value]:
        """Each row's number, or None."""
        inputs = {name: columns[name] for name in self.inputs}
        results = (
            self({name: values[row] for name, values in inputs.items()}) for row in range(rows)
        )
        return [None if isinstance(result, Unknown) else result for result in results]

    @cached_property
    def _compiled(self) -> Compiled:
        return compile_derivation(self, self.vocabulary)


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

    def reading(self, names: Collection[str]) -> list[str]:
        """The derived features whose values depend on any of these sent features."""
        return [name for name, own in self._sources.items() if any(map(own.__contains__, names))]

    def computed(self, columns: Mapping[str, Sequence[Value]]) -> dict[str, list[Value]]:
        """The derived features whose sources are all among the columns. Missing is None."""
        rows = len(next(iter(columns.values()), ()))
        known = {name: column for name, column in columns.items() if name not in self}
        derived = {}
        for name, formula in self.formulas.items():
            if formula.inputs <= known.keys():
                derived[name] = formula.column(known, rows)
                known[name] = derived[name]
        return derived

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        sources: dict[str, list[str]] = {}
        for name, formula in self.formulas.items():
            behind = {source for read in formula.inputs for source in sources.get(read, [read])}
            sources[name] = sorted(behind)
        return sources
