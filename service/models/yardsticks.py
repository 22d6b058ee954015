"""The ordinary loans and applicants of a version, with which a decline is compared."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Category, Number, Scorer, typical_reference
from service.core.overlay import Overlay
from service.core.values import Value
from service.models.profiles import Profile

# A safe applicant scores better than this share of the training rows.
SAFE_SHARE = 0.9


class Applicant(NamedTuple):
    # Of good, as in `Cases`.
    probability: float
    score: float


class Yardsticks(NamedTuple):
    """Costs are a row of four, after the policy's `adjust`."""

    usual_costs: NDArray
    # The same, scaled up to the highest loss in training.
    largest_costs: NDArray
    median_applicant: Applicant
    safe_applicant: Applicant

    @classmethod
    def of(cls, scorer: Scorer, overlay: Overlay, profile: Profile | None) -> Self:
        typical = typical_reference(scorer.encoder)[None]
        model = scorer.cost_model
        stakes = model.stakes(typical)
        values = {feature.name: _typical_value(feature) for feature in scorer.encoder.features}
        usual, _ = overlay.adjusted(model.four_costs(stakes), [values])

        def applicant(share: float) -> Applicant:
            # A version too old to have a profile has only its typical applicant.
            scores = np.array([profile.score.quantile(share)]) if profile else None
            found = scorer.assess(typical, scores)
            return Applicant(found.probability_positive.item(), found.score.item())

        largest = usual * model.highest[1] / stakes[0, 1]
        return cls(usual, largest, applicant(0.5), applicant(SAFE_SHARE))


def _typical_value(feature: Number | Category) -> Value:
    if isinstance(feature, Category):
        return next(iter(feature.levels), None)
    return np.interp(0.5, feature.ranks, feature.knots).item()
