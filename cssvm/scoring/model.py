"""What every fitted model can do, whether it is one SVM, an ensemble or a scorecard.

A `FittedModel` gives scores, and an `Explainer` splits them among the features. A `Scorer` adds
the encoder, the cost model and the calibration, which are the same for every kind of model.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring.calibration import Calibration, sigmoid
from cssvm.scoring.cost_model import CostModel
from cssvm.scoring.encoder import Columns, Encoder, Value

EffectScale = Literal["log_odds", "score"]


class ModelKind(NamedTuple):
    """Describes all the models of one kind."""

    name: Literal["svm", "ensemble", "scorecard"]
    # For a sentence.
    in_words: str
    # Support vectors are training rows. A model without them keeps no example's own values.
    holds_training_rows: bool = True
    # Whether it is a table of points.
    has_points: bool = False
    # Whether it is a weighted sum of SVMs, each with a share.
    has_parts: bool = False


ONE_SVM = ModelKind("svm", "an SVM")
ENSEMBLE = ModelKind("ensemble", "an ensemble", has_parts=True)
SCORECARD = ModelKind("scorecard", "a scorecard", holds_training_rows=False, has_points=True)


def kind_of(kernel: str | None) -> ModelKind:
    """The kind of model that has this kernel, for callers that have only the kernel's name."""
    if kernel == SCORECARD.name:
        return SCORECARD
    if kernel == ENSEMBLE.name:
        return ENSEMBLE
    return ONE_SVM


class FeatureRows:
    """Some examples: by feature, as numbers, and encoded.

    Each form is made once, on first use. A scorecard often has no need of the last.
    """

    __slots__ = ("_encoded", "_encoder", "_numbers", "columns")

    def __init__(
        self,
        encoder: Encoder,
        columns: Columns,
        encoded: NDArray | None = None,
        numbers: NDArray | None = None,
    ) -> None:
        self.columns = columns
        self._encoder = encoder
        self._numbers = numbers
        self._encoded = encoded

    @property
    def numbers(self) -> NDArray:
        """See `Encoder.as_numbers`."""
        if self._numbers is None:
            self._numbers = self._encoder.as_numbers(self.columns)
        return self._numbers

    @property
    def encoded(self) -> NDArray:
        if self._encoded is None:
            self._encoded = self._encoder.encode(self.columns, self._numbers)
        return self._encoded

    def take(self, rows: Sequence[int]) -> "FeatureRows":
        encoded = None if self._encoded is None else self._encoded.take(rows, axis=0)
        return FeatureRows(self._encoder, _SomeRows(self.columns, rows), encoded)


class _SomeRows(Columns):
    """Some rows of the columns. A column is copied only if it is read."""

    def __init__(self, columns: Columns, rows: Sequence[int]) -> None:
        self._columns = columns
        self._rows = rows

    def __getitem__(self, name: str) -> list[Value]:
        column = self._columns[name]
        return [column[row] for row in self._rows]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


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

    def take(self, rows: NDArray) -> "Assessment":
        return Assessment(self.score[rows], self.log_odds[rows], self.estimated_costs[rows])


class Explanation(NamedTuple):
    """Each array has a row for each example, and a column for each required input."""

    # A scorecard's points, or else the effects on the explainer's scale. High for positive.
    contributions: NDArray
    # How far each contribution falls short of the reference example's.
    harms: NDArray
    # 1 where a number is too high, -1 where it is too low, and otherwise 0.
    directions: NDArray


class Causes(NamedTuple):
    """The inputs that an example would be better off changing. Shaped as in `Explanation`."""

    # Higher for a stronger cause, and 0 for an input that is none.
    strengths: NDArray
    directions: NDArray


# Takes the harms, and gives the strengths of the few that are worth naming, with 0 for the others.
Shortlist = Callable[[NDArray], NDArray]


class Explainer(Protocol):
    """Splits one model's output among its required inputs."""

    @property
    def scale(self) -> EffectScale:
        """What `feature_effects` are measured on."""

    @property
    def safe_example(self) -> Assessment:
        """The assessment, as one row, of an example that is surely positive."""

    def explain(self, rows: FeatureRows, scores: NDArray) -> Explanation:
        """Say what lowered these rows' scores."""

    def causes(self, rows: FeatureRows, assessment: Assessment, shortlist: Shortlist) -> Causes:
        """The shortlisted harms that changing the one input would really lessen.

        A row that has none, or is no worse than the reference, gets the inputs with most to gain.
        """

    def feature_effects(self, rows: FeatureRows) -> NDArray:
        """A column for each required input, high for positive, up to a constant of its own."""


class FittedModel(Protocol):
    """`Svm`, `Ensemble` and `Scorecard` meet this."""

    @property
    def kernel(self) -> str: ...

    @property
    def kind(self) -> ModelKind: ...

    def required_inputs(self, encoder: Encoder) -> list[str]:
        """The features that the score reads. The encoder's others only help to estimate costs."""

    def score_rows(self, rows: FeatureRows) -> NDArray:
        """Each row's score. It is high for the positive class."""

    def explainer(self, scorer: "Scorer", reference: NDArray | None, by_sign: bool) -> Explainer:
        """See `Scorer.explainer`."""


@dataclass(frozen=True)
class Scorer:
    """A fitted model, with all that turns named features into a probability and costs."""

    encoder: Encoder
    svm: FittedModel
    cost_model: CostModel
    calibration: Calibration
    # Gives the calibration its cost ratio, if some features must have no effect on the probability.
    ratio_model: CostModel | None = None

    @property
    def kind(self) -> ModelKind:
        return self.svm.kind

    @cached_property
    def required_inputs(self) -> list[str]:
        return self.svm.required_inputs(self.encoder)

    def rows(self, columns: Columns, numbers: NDArray | None = None) -> FeatureRows:
        """Pass `encoder.as_numbers(columns)` if it is already known."""
        return FeatureRows(self.encoder, columns, numbers=numbers)

    def assess_rows(self, rows: FeatureRows, costs: NDArray | None = None) -> Assessment:
        """Score the rows, calibrate the scores, and estimate the costs.

        `costs` are the rows' own, with NaN where they are unknown. If all are known, they stand in
        for the estimates.
        """
        scores = self.svm.score_rows(rows)
        if costs is None or np.count_nonzero(np.isnan(costs)):
            return self.assess(rows.encoded, scores)
        return Assessment(scores, self.log_odds(rows, scores), costs)

    def assess_columns(self, columns: Columns, X: NDArray | None = None) -> Assessment:
        """Pass `encoder.encode(columns)` if it is already known."""
        return self.assess_rows(FeatureRows(self.encoder, columns, X))

    def assess(self, X: NDArray, scores: NDArray | None = None) -> Assessment:
        """For encoded rows. A scorecard reads the raw columns, so it needs their `scores`."""
        if scores is None:
            scores = self.svm.score_rows(FeatureRows(self.encoder, {}, X))
        stakes = self.cost_model.stakes(X)
        gain, loss = (self.ratio_model.stakes(X) if self.ratio_model else stakes).T
        log_odds = self.calibration.log_odds(scores, gain / loss)
        return Assessment(scores, log_odds, self.cost_model.four_costs(stakes))

    def log_odds(self, rows: FeatureRows, scores: NDArray) -> NDArray:
        """As from `assess`, with no estimate of costs unless the calibration needs one."""
        if not self.calibration.log_ratio:
            return self.calibration.log_odds(scores)
        stakes = (self.ratio_model or self.cost_model).stakes(rows.encoded)
        return self.calibration.log_odds(scores, stakes[:, 0] / stakes[:, 1])

    def explainer(self, reference: NDArray | None, by_sign: bool) -> Explainer:
        """Build it once and keep it, since it caches the work that depends on the reference.

        A kernel model compares with the encoded `reference`, or with a typical example if that is
        None. It explains the score if `by_sign`, and otherwise the log odds. A scorecard has a
        reference of its own and always explains its points.
        """
        return self.svm.explainer(self, reference, by_sign)
