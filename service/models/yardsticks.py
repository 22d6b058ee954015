"""The ordinary loans and applicants of a version, with which a decline is compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cssvm.scoring import Category, Number, Scorer, typical_reference
from service.core.overlay import APPROVE_GOOD, DECLINE_GOOD, Overlay
from service.core.values import Value
from service.models.profiles import Profile

# A safe applicant scores better than this share of the training rows.
SAFE_SHARE = 0.9
# The probability of good of an applicant who has no weak point.
FLAWLESS = 0.9999
# Ordinary loans differ in price. A well-priced one earns this many times the usual gain.
GOOD_PRICE = 1.25
# The columns of a table of cases.
PROBABILITY = 0
SCORE = 1
COSTS = slice(2, 6)


class Applicant(NamedTuple):
    # Of good, as in `Cases`.
    probability: float
    score: float


@dataclass(frozen=True)
class Yardsticks:
    """Costs are a row of four, after the policy's `adjust`."""

    usual_costs: NDArray
    # The same, scaled up to the highest loss in training.
    largest_costs: NDArray
    well_priced_costs: NDArray
    median_applicant: Applicant
    safe_applicant: Applicant
    flawless_applicant: Applicant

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
        well_priced = usual.copy()
        usual_gain = usual[:, DECLINE_GOOD] - usual[:, APPROVE_GOOD]
        well_priced[:, APPROVE_GOOD] -= (GOOD_PRICE - 1) * usual_gain
        safe = applicant(SAFE_SHARE)
        flawless = safe._replace(probability=FLAWLESS)
        return cls(usual, largest, well_priced, applicant(0.5), safe, flawless)

    @cached_property
    def what_ifs(self) -> NDArray:
        """A table of the cases that an application is compared with. NaN stands for its own."""
        own_applicant = Applicant(np.nan, np.nan)
        own_costs = np.full((1, 4), np.nan)
        cases = [
            (own_applicant, own_costs),
            (own_applicant, self.usual_costs),
            (own_applicant, self.largest_costs),
            (own_applicant, self.well_priced_costs),
            (self.median_applicant, own_costs),
            (self.safe_applicant, own_costs),
            (self.flawless_applicant, own_costs),
            (self.safe_applicant, self.usual_costs),
            (self.flawless_applicant, self.usual_costs),
        ]
        return np.array([np.append(applicant, costs) for applicant, costs in cases])


def _typical_value(feature: Number | Category) -> Value:
    if isinstance(feature, Category):
        return next(iter(feature.levels), None)
    return np.interp(0.5, feature.ranks, feature.knots).item()
