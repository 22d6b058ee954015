"""A whole fitted model: encoder, SVM, cost model and calibration."""

from dataclasses import dataclass
from functools import cached_property

from numpy.typing import NDArray

from cssvm.scoring.calibration import Calibration, sigmoid
from cssvm.scoring.cost_model import CostModel
from cssvm.scoring.encoder import Columns, Encoder
from cssvm.scoring.ensemble import Ensemble
from cssvm.scoring.scorecard import Scorecard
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
    svm: Svm | Ensemble | Scorecard
    cost_model: CostModel
    calibration: Calibration
    # Gives the calibration its cost ratio, if some features must have no effect on the probability.
    ratio_model: CostModel | None = None

    def assess_columns(self, columns: Columns, X: NDArray | None = None) -> Assessment:
        """Pass `encoder.encode(columns)` if it is already known."""
        X = self.encoder.encode(columns) if X is None else X
        return self.assess(X, self.svm.score(columns) if isinstance(self.svm, Scorecard) else None)

    def assess(self, X: NDArray, scores: NDArray | None = None) -> Assessment:
        """For encoded rows. A scorecard reads the raw columns, so it needs their `scores`."""
        if scores is None:
            assert not isinstance(self.svm, Scorecard)
            scores = self.svm.score(X)
        stakes = self.cost_model.stakes(X)
        gain, loss = (self.ratio_model.stakes(X) if self.ratio_model else stakes).T
        log_odds = self.calibration.log_odds(scores, gain / loss)
        return Assessment(scores, log_odds, self.cost_model.four_costs(stakes))
