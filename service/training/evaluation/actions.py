"""Decisions on test rows, and the money that they come to."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cssvm.limits import POSITIVE, REFER, Cases, DecisionRule, Referral
from service.core.training_data import TrainingData


@dataclass(frozen=True)
class Actions:
    # NEGATIVE, POSITIVE or REFER for each row. A mask of the approved rows will do too.
    codes: NDArray
    referral: Referral = field(default_factory=Referral)

    @classmethod
    def of(cls, rule: DecisionRule, cases: Cases) -> Self:
        return cls(rule.decide(cases), rule.referral or Referral())

    def mistake_costs(self, test: TrainingData) -> NDArray:
        """What each action cost, compared with the right decision."""
        return test.counts * self.referral.wasted(self.codes, test.good, test.own_costs)

    def granted(self, test: TrainingData) -> NDArray:
        """The chance that each loan is granted, by the service or by a reviewer."""
        reviewed = np.where(test.good, self.referral.accuracy, 1 - self.referral.accuracy)
        return np.where(self.codes == REFER, reviewed, self.codes == POSITIVE)

    def profits(self, test: TrainingData) -> NDArray:
        """Each row's realised profit, less any referral fee. NaN where unknown."""
        fees = self.referral.fee * (self.codes == REFER)
        return test.counts * (test.profits * self.granted(test) - fees)

    def priced(self, costs: NDArray) -> NDArray:
        """The two costs of each row's action: if the applicant is good, and if bad."""
        by_code = [costs[:, 2:], costs[:, :2], self.referral.costs(costs)]
        return np.choose(self.codes[:, None], by_code)
