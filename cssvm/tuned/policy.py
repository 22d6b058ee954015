"""How the tuned model is asked to decide, and the rules that follow for its scores."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cssvm.costs import reduce_costs
from cssvm.limits import (
    NEGATIVE,
    POSITIVE,
    REFER,
    Band,
    DecisionRule,
    Limits,
    Referral,
    Unreachable,
    error_rates,
    fit_band,
    fit_rule,
)
from cssvm.limits.fitting import Sample


@dataclass(frozen=True)
class Policy:
    rule: str
    limits: Limits | None
    referral: Referral | None

    @property
    def free(self) -> DecisionRule:
        """The rule without the limits."""
        return DecisionRule(self.rule == "svm_sign", self.referral)

    def fitted(self, sample: Sample, pilot: Sample | None = None) -> DecisionRule:
        if not self.limits:
            return self.free
        cases, positive = sample
        by_sign = self.free.by_sign
        return fit_rule(cases, positive, self.limits, self.referral, by_sign=by_sign, pilot=pilot)

    def is_met(self, rule: DecisionRule, sample: Sample) -> bool:
        cases, positive = sample
        return not self.limits or self.limits.all_met(error_rates(rule.decide(cases), positive))

    def tried_on(self, sample: Sample) -> DecisionRule:
        """A candidate's rule in a search, which guarantees nothing and must not fail."""
        limits = self.limits and replace(self.limits, confidence=None)
        try:
            return replace(self, limits=limits).fitted(sample)
        except Unreachable:
            return replace(self.free, band=Band(-np.inf, np.inf))

    def burdens(self, rule: DecisionRule, sample: Sample, costs: NDArray) -> NDArray:
        """The rows' `costs` under `rule`, as a search should compare them."""
        cases, positive = sample
        actions = rule.decide(cases)
        # A coin may beat a decision that a limit forces, but the aim is then the fewest referrals.
        penalty = 0 if self.referral else reduce_costs(cases.costs).sum(axis=1).mean()
        burdens = costs + penalty * (actions == REFER)
        # Each error also uses up some of a limit. This adds nothing to the sum, but gives the
        # comparison the noise that comes from where the threshold happened to fall.
        for answer, rows in ((NEGATIVE, positive), (POSITIVE, ~positive)):
            wrong = actions[rows] == answer
            burdens[rows] += rule.surcharges[answer] * (wrong - wrong.mean())
        return burdens

    def cutoff(self, sample: Sample, pilot: Sample) -> Band | None:
        """The limits as plain thresholds on the probability, which know only the mean costs."""
        if not self.limits:
            return None
        cases, positive = sample
        missed, passed = reduce_costs(pilot[0].costs).mean(axis=0)
        even = 0.5 if self.limits.error_among_decided else passed / (missed + passed)
        try:
            planning = pilot[0].probability, pilot[1]
            return fit_band(cases.probability, positive, self.limits, even, planning)
        except Unreachable:
            return None
