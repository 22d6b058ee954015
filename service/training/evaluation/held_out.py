"""The scores that rows got from fits that never saw them.

A training stores these with its job, so that a revision can place limits and measure a policy
without fitting anything. They hold no id and no input: a row is known only by its place in the data
set, counted from 1. An erasure leaves the file alone, and `of_places` drops the erased rows.
"""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Assessment
from service.training.evaluation.baselines import LABELS, Baseline

Arrays = Mapping[str, NDArray]


@dataclass(frozen=True)
class HeldOutScores:
    """What the measured fit and the baselines said of the test rows."""

    places: NDArray
    assessment: Assessment
    baselines: dict[str, Baseline]

    def of_places(self, places: NDArray) -> Self:
        kept = np.isin(self.places, places)
        baselines = {
            name: Baseline(baseline.answers[kept]) for name, baseline in self.baselines.items()
        }
        return type(self)(self.places[kept], self.assessment.take(kept), baselines)

    def to_arrays(self) -> Arrays:
        answers = {name: baseline.answers for name, baseline in self.baselines.items()}
        return {"places": self.places, **_assessment_arrays(self.assessment), **answers}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        baselines = {name: Baseline(array) for name, array in arrays.items() if name in LABELS}
        return cls(arrays["places"], _assessment_from(arrays), baselines)


@dataclass(frozen=True)
class OutOfFoldScores:
    """The rows that a model was fitted to, each scored by the fold that left it out."""

    places: NDArray
    score: NDArray
    log_odds: NDArray
    # What the model itself says of these rows. It is only kept if a refit replaces the model.
    in_sample: Assessment | None = None
    # If open loans were split. Each then has two rows, at the same place. An ended one has NaN.
    chance_bad: NDArray | None = None

    def of_places(self, places: NDArray) -> Self:
        kept = np.isin(self.places, places)
        in_sample = self.in_sample.take(kept) if self.in_sample else None
        chance_bad = None if self.chance_bad is None else self.chance_bad[kept]
        scores = self.places[kept], self.score[kept], self.log_odds[kept]
        return type(self)(*scores, in_sample, chance_bad)

    def with_test_rows(self, test: HeldOutScores) -> Self:
        """Add the test rows, which were also scored by a fit that left them out."""
        places = np.concatenate([self.places, test.places])
        score = np.concatenate([self.score, test.assessment.score])
        log_odds = np.concatenate([self.log_odds, test.assessment.log_odds])
        order = np.argsort(places)
        return type(self)(places[order], score[order], log_odds[order])

    def to_arrays(self) -> Arrays:
        arrays = {"places": self.places, "score": self.score, "log_odds": self.log_odds}
        if self.in_sample:
            arrays |= _with_prefix("in_sample.", _assessment_arrays(self.in_sample))
        if self.chance_bad is not None:
            arrays["chance_bad"] = self.chance_bad
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self | None:
        if not arrays:
            return None
        in_sample = _under_prefix("in_sample.", arrays)
        assessment = _assessment_from(in_sample) if in_sample else None
        scores = arrays["places"], arrays["score"], arrays["log_odds"]
        return cls(*scores, assessment, arrays.get("chance_bad"))


@dataclass(frozen=True)
class StoredScores:
    test: HeldOutScores
    # None in the files of earlier releases.
    measured_fit: OutOfFoldScores | None
    # None also if there was no refit, or if the refit ran no cross-validation of its own.
    refit: OutOfFoldScores | None
    # The places of the model's own approvals, if the training kept them from the test rows.
    selected: NDArray | None = None

    def of_places(self, places: NDArray) -> Self:
        """Keep only the rows that are among `places`."""
        return type(self)(
            self.test.of_places(places),
            self.measured_fit and self.measured_fit.of_places(places),
            self.refit and self.refit.of_places(places),
            self.selected,
        )

    def pack(self) -> bytes:
        """NumPy's npz, with no pickle. The keys are a released format."""
        arrays: dict[str, Any] = dict(self.test.to_arrays())
        if self.measured_fit:
            arrays |= _with_prefix("measured_fit.", self.measured_fit.to_arrays())
        if self.refit:
            arrays |= _with_prefix("refit.", self.refit.to_arrays())
        if self.selected is not None:
            arrays["selected"] = self.selected
        content = io.BytesIO()
        np.savez_compressed(content, **arrays)
        return content.getvalue()

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            arrays = dict(file)
        return cls(
            HeldOutScores.from_arrays(arrays),
            OutOfFoldScores.from_arrays(_under_prefix("measured_fit.", arrays)),
            OutOfFoldScores.from_arrays(_under_prefix("refit.", arrays)),
            arrays.get("selected"),
        )


def _assessment_arrays(assessment: Assessment) -> Arrays:
    return {
        "score": assessment.score,
        "log_odds": assessment.log_odds,
        "estimated_costs": assessment.estimated_costs,
    }


def _assessment_from(arrays: Arrays) -> Assessment:
    return Assessment(arrays["score"], arrays["log_odds"], arrays["estimated_costs"])


def _with_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def _under_prefix(prefix: str, arrays: Arrays) -> Arrays:
    return {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }
