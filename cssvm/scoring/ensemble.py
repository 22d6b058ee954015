"""A weighted sum of a few SVMs as plain numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.attribution import KernelModel
from cssvm.scoring.effects import Effects
from cssvm.scoring.lines import Line, Lines
from cssvm.scoring.model import ENSEMBLE, ModelKind
from cssvm.scoring.svm import Svm


@dataclass(frozen=True)
class PartInputs:
    """What the parts read: some encoded columns, and then each of their features' effects."""

    columns: NDArray
    # Where each feature begins among those columns.
    starts: NDArray
    # Of a first, additive fit to those columns.
    effects: Effects

    def of(self, X: NDArray) -> NDArray:
        return self.with_column_effects(X)[0]

    def with_column_effects(self, X: NDArray) -> tuple[NDArray, NDArray]:
        """The inputs for these encoded rows, and each column's part of its feature's effect."""
        X = X.take(self.columns, axis=1)
        by_column = X * self.effects.slopes
        by_column[:, self._lines.columns] += self._lines.heights(X)
        by_feature = np.add.reduceat(by_column, self.starts, axis=1)
        return np.concatenate([X, by_feature], axis=1), by_column

    @cached_property
    def _lines(self) -> Lines:
        return Lines(Line(column, *line.tolist()) for column, line in self.effects.lines.items())


@dataclass(frozen=True)
class Ensemble(KernelModel):
    """The score is the sum of the parts' scores, which already hold their shares.

    A part reads as many of the `inputs` as its vectors are wide.
    """

    kind: ClassVar[ModelKind] = ENSEMBLE
    kernel: ClassVar[str] = ENSEMBLE.name
    inputs: PartInputs
    parts: dict[str, Svm]

    def score(self, X: NDArray, rough: bool = False) -> NDArray:
        inputs = self.inputs.of(X)
        scores = [part.score(_read(part, inputs), rough) for part in self.parts.values()]
        return reduce(np.add, scores)

    @property
    def rough_error(self) -> float:
        return sum(part.rough_error for part in self.parts.values())

    def effects_from(self, reference: NDArray) -> Callable[[NDArray], NDArray]:
        columns = self.inputs.columns
        start, start_by_column = self.inputs.with_column_effects(reference[None])
        parts = [(part, part.effects_from(_read(part, start)[0])) for part in self.parts.values()]
        feature_of = np.searchsorted(self.inputs.starts, np.arange(len(columns)), "right") - 1

        def effects(X: NDArray) -> NDArray:
            inputs, by_column = self.inputs.with_column_effects(X)
            on_inputs = np.zeros(inputs.shape)
            for part, effects_of in parts:
                _read(part, on_inputs)[:] += effects_of(_read(part, inputs))
            # What acts through a feature's effect goes to the columns that moved that effect.
            steps = (inputs - start)[:, len(columns) :]
            slopes = on_inputs[:, len(columns) :] / np.where(steps, steps, np.inf)
            passed_on = slopes.take(feature_of, axis=1) * (by_column - start_by_column)
            found = np.zeros(X.shape)
            found[:, columns] = on_inputs[:, : len(columns)] + passed_on
            return found

        return effects


def _read(part: Svm, inputs: NDArray) -> NDArray:
    """A view of the columns that this part reads."""
    return inputs[:, : part.vectors.shape[1]]
