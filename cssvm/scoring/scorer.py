"""A whole fitted model: encoder, SVM, cost model and calibration."""

from dataclasses import dataclass
from functools import cached_property

from numpy.typing import NDArray

from cssvm.scoring.calibration import Calibration, sigmoid
from cssvm.scoring.cost_model import CostModel
from cssvm.scoring.encoder import Encoder
from cssvm.scoring.svm import Svm


@dataclass(frozen=True)
class Assessment:
    """What a model says of some rows. Both the score and the log odds are high for positive."""

    score: NDArray
    log_odds: NDArray
    # Four a row, in the order of `cssvm.costs`.
    estimated_costs: NDArray

    @cached_property
    def probability_negative(self) -> NDArray:
        return sigmoid(-self.log_odds)

    @property
    def probability_positive(self) -> NDArray:
        return 1 - self.probability_negative


@dataclass(frozen=True)
class Scorer:
    encoder: Encoder
    svm: Svm
    cost_model: CostModel
    calibration: Calibration

    def assess(self, X: NDArray, scores: NDArray | None = None) -> Assessment:
        """`X` comes from `encoder.encode`. Pass `svm.score(X)` if it is already known."""
        scores = self.svm.score(X) if scores is None else scores
        stakes = self.cost_model.stakes(X)
        log_odds = self.calibration.log_odds(scores, stakes[:, 0] / stakes[:, 1])
        return Assessment(scores, log_odds, self.cost_model.four_costs(stakes))
