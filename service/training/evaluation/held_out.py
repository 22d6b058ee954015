"""What the measured fit and the baselines said of the test rows.

A training stores this, so that a revision can measure another policy without fitting anything.
"""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Assessment
from service.training.evaluation.baselines import LABELS, Baseline


@dataclass(frozen=True)
class HeldOutScores:
    # Each test row's place in the data set.
    places: NDArray
    assessment: Assessment
    baselines: dict[str, Baseline]

    def of_places(self, places: NDArray) -> Self:
        """Without the test rows that are not among these any more."""
        kept, found = np.isin(self.places, places), self.assessment
        return type(self)(
            self.places[kept],
            Assessment(found.score[kept], found.log_odds[kept], found.estimated_costs[kept]),
            {name: Baseline(each.answers[kept]) for name, each in self.baselines.items()},
        )

    def pack(self) -> bytes:
        """NumPy's npz, with no pickle. The keys are a released format."""
        found, content = self.assessment, io.BytesIO()
        arrays: dict[str, Any] = {
            "places": self.places,
            "score": found.score,
            "log_odds": found.log_odds,
            "estimated_costs": found.estimated_costs,
            **{name: each.answers for name, each in self.baselines.items()},
        }
        np.savez_compressed(content, **arrays)
        return content.getvalue()

    @classmethod
    def unpack(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            return cls(
                stored["places"],
                Assessment(stored["score"], stored["log_odds"], stored["estimated_costs"]),
                {name: Baseline(stored[name]) for name in stored if name in LABELS},
            )
